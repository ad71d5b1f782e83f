"""Messages between a black box and the process that runs its model: JSON, then the bytes of some arrays.

Not pickle, because the process that answers has run an untrusted model.
"""

import socket
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

Message = dict[str, Any]
_LENGTHS = struct.Struct("<QQ")


def send(channel: socket.socket, message: Message, arrays: Sequence[NDArray[Any]] = ()) -> None:
    layouts = [array.tolist() if array.dtype == object else array.dtype.str for array in arrays]
    head = orjson.dumps([message, layouts, [array.shape for array in arrays]])
    data = b"".join(array.tobytes() for array in arrays if array.dtype != object)
    channel.sendall(_LENGTHS.pack(len(head), len(data)) + head + data)


def receive(channel: socket.socket, most_bytes: int) -> tuple[Message, list[NDArray[Any]]]:
    """Raises `EOFError` when the other side has gone, and `ValueError` for what is not a message."""
    head_length, data_length = _LENGTHS.unpack(_read(channel, _LENGTHS.size))
    if head_length + data_length > most_bytes:
        raise ValueError("The message is too long.")
    content = _read(channel, head_length + data_length)
    message, layouts, shapes = orjson.loads(memoryview(content)[:head_length])
    arrays, offset = [], head_length
    for layout, shape in zip(layouts, shapes, strict=True):
        if isinstance(layout, list):
            arrays.append(np.array(layout, dtype=object).reshape(shape))
        else:
            arrays.append(np.frombuffer(content, layout, shape[0] * shape[1], offset).reshape(shape))
            offset += arrays[-1].nbytes
    return message, arrays


def _read(channel: socket.socket, length: int) -> bytearray:
    content = bytearray(length)
    rest = memoryview(content)
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return content
