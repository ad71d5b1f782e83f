"""Rewords the runtime's errors, which hold its source paths and sometimes the server's."""

import re

from treestill._base.errors import ModelError
from treestill._base.limits import size_in_words
from treestill._blackbox.wire import Message

_OUT_OF_MEMORY = re.compile(r"bad.alloc|(failed to|cannot) allocate|alloc failed|out of memory", re.IGNORECASE)
_NOISE = [
    r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
    r"\S+\.(?:cc|cpp|h|hpp):\d+ (?:[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])?|\w+)",
    r"(?<![\w'])(?:/[\w.+-]+){2,}(?::\d+)?",
    r"\b(?:idx|indice) ?= ?-?\d+",  # An index that is out of range can be a cell.
]
_UNKNOWN_OPERATOR = re.compile(r"([\w.]*):(\w+)\(-?\d+\) is not a registered|No Op registered for (\w+)")
_NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)\((\d+)\)")


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def explain(error: Exception, stage: str, memory_bytes: int) -> Message:
    if isinstance(error, ModelError):
        return {"error": str(error).encode(errors="replace").decode(), "code": error.code}
    if is_out_of_memory(error):
        cause = f"The model cannot be {stage} within its memory limit of {size_in_words(memory_bytes)}."
        fields = {"limit": "model_memory_bytes"}
        return {"error": f"{cause} Export a smaller one", "code": "model_memory", "fields": fields}
    if stage == "loaded" and isinstance(error, LookupError | TypeError | UnicodeError):
        return {"error": "The model's graph is damaged. Copy or export it again.", "code": "invalid_model"}
    return {"error": _reworded(str(error), stage), "code": "invalid_model" if stage == "loaded" else "model_failed"}


def _reworded(text: str, stage: str) -> str:
    if match := _UNKNOWN_OPERATOR.search(text):
        domain = f" (domain {match[1]})" if match[1] else ""
        return (
            f"The model uses the operator {match[2] or match[3]}{domain}, which is not available: custom operators "
            "are never loaded. Export it again with standard ONNX operators only."
        )
    if match := _NO_KERNEL.search(text):
        return (
            f"The runtime has no operator {match[1]} (version {match[2]}) for the types that the model uses. "
            "Export it again with float32 inputs, or for another opset."
        )
    if match := re.search(r"Unsupported model IR version: (\d+), max supported IR version: (\d+)", text):
        return (
            f"The model has IR version {match[1]}, and the runtime loads {match[2]} at most. "
            f"Export it for an older opset, or set model.ir_version = {match[2]} before saving."
        )
    if match := re.search(r"Opset (\d+) is under development.*domain (\S*) is till opset (\d+)", text, re.DOTALL):
        return (
            f"The model uses opset {match[1]} of {match[2] or 'ai.onnx'}, and the runtime loads {match[3]} at most. "
            "Export it for an older opset (target_opset or opset_version)."
        )
    for noise in _NOISE:
        text = re.sub(noise, "", text[:4000])
    cure = "Check that the export is complete" if stage == "loaded" else "Check that the columns are the right ones"
    said = " ".join(text.encode(errors="replace").decode().split())[:400].rstrip(".")
    return f"The model cannot be {stage}. The runtime says: {said}. {cure}, and that onnxruntime can run it."
