"""One use case a module. A route, a page or a job calls these, and they hold no SQL and no HTTP."""
