"""The `sitecustomize` of a deployment's processes. A model's process waits here while the file `hold` exists."""

import sys
import time
from pathlib import Path


def wait_before_loading(event, arguments):
    while event == "import" and arguments[0] == "onnxruntime" and Path(__file__).with_name("hold").exists():
        time.sleep(0.02)


if "treestill._blackbox.child" in sys.orig_argv:
    sys.addaudithook(wait_before_loading)
