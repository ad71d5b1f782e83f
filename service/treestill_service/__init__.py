"""The Treestill service: HTTP routes, jobs, storage, pages and the command line."""
