"""Reading requests and sending errors, for routes and pages alike."""
