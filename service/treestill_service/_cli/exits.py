"""The exit statuses other than 0."""

CHECK_FAILED = 1
COULD_NOT_RUN = 2
