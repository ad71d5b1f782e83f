"""The process that parses, inspects and runs an untrusted model. Nothing here is imported by its parent."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
