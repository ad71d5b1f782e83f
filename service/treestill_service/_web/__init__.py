"""The web view: server-rendered pages for people who would rather look than read JSON."""
