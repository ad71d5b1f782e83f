"""What every feature stands on: settings, the database, jobs, HTTP, access and the frame of a page."""
