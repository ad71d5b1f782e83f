"""What the API and the web view share: access, reading a request, paging and errors."""
