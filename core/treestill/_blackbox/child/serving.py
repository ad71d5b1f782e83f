"""Loads the model, then answers the parent's requests until it hangs up."""

import mmap
import os
import socket
from collections.abc import Collection
from typing import Any

from onnx.onnx_pb import ModelProto

from treestill._blackbox import wire
from treestill._blackbox.child.faults import explain
from treestill._blackbox.child.heads import read_heads
from treestill._blackbox.child.inspection import describe
from treestill._blackbox.child.loading import parse, remove_zip_maps, start_session, use_available_locale
from treestill._blackbox.child.pruning import remove_inputs
from treestill._blackbox.child.running import Runner
from treestill._blackbox.description import Description


def serve(channel: socket.socket, model_file: int, memory_bytes: int) -> None:
    channel.setblocking(True)  # The parent may have a default timeout for its sockets.
    wire.send(channel, {})  # Ready: the time limit for loading starts now.
    try:
        runner, description = _load(model_file)
        wire.send(channel, {"description": description})
    except Exception as error:
        wire.send(channel, explain(error, "loaded", memory_bytes))
        return
    while True:
        try:
            request, arrays = wire.receive(channel, memory_bytes)
        except (EOFError, OSError):
            return
        try:
            if "heads_of" in request:
                wire.send(channel, *read_heads(parse(_prepared(parse(_content(model_file)))), request["heads_of"]))
                continue
            if "plan" in request:
                runner.follow(request["plan"])
            outputs = runner.run(*arrays)
            wire.send(channel, {"names": list(outputs)}, list(outputs.values()))
        except Exception as error:
            wire.send(channel, explain(error, "run", memory_bytes))


def _load(model_file: int) -> tuple[Runner, Description]:
    model = parse(_content(model_file))
    description, content = describe(model), _prepared(model)
    del model

    def session_without(inputs: Collection[str]) -> Any:
        return start_session(_prepared(parse(_content(model_file)), inputs))

    return Runner(start_session(content), description["inputs"], session_without), description


def _prepared(model: ModelProto, unfed: Collection[str] = ()) -> bytes:
    remove_zip_maps(model)
    use_available_locale(model)
    if unfed:
        remove_inputs(model.graph, unfed)
    return model.SerializeToString()


def _content(file: int) -> bytes:
    if not os.fstat(file).st_size:
        return b""
    with mmap.mmap(file, 0, access=mmap.ACCESS_READ) as mapped:  # Leaves the offset, which others share, alone.
        return mapped[:]
