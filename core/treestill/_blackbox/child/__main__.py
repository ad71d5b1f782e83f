"""Ties this process to its parent and limits its memory, then answers requests."""

import contextlib
import fcntl
import importlib.util
import os
import resource
import signal
import socket
import sys
import threading


def _end_with_parent(lifeline: int) -> None:
    """Exit when the parent's end of this pipe closes, however the parent ended.

    On Linux the kernel does it with SIGIO, even while native code holds the interpreter's lock. PR_SET_PDEATHSIG
    would not do: it fires when the thread that started this process ends. Elsewhere the thread does it.
    """
    with contextlib.suppress(OSError):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _limit_resources(memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError, OverflowError):  # The system's own limit is lower, or it has none (macOS).
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))


def _skip_onnx_start() -> None:
    """Only `onnx.onnx_pb` is used here. The package's own start would make this process's four times as long."""
    if spec := importlib.util.find_spec("onnx"):
        sys.modules["onnx"] = importlib.util.module_from_spec(spec)


def _fork_on_order(descriptor: int) -> list[int]:
    """Be the nursery until the parent hangs up. Only a fork returns, with the arguments of a model's process."""
    importlib.import_module("treestill._blackbox.child.serving")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Leaves no zombies.
    with socket.socket(fileno=descriptor) as orders:  # A fork closes it, so it cannot take another model's order.
        orders.setblocking(True)
        while (order := socket.recv_fds(orders, 32, 3))[0]:
            memory_bytes, descriptors, *_ = order
            if not os.fork():
                os.write(descriptors[1], b"%d" % os.getpid())
                return [*descriptors, int(memory_bytes)]
            for opened in descriptors:
                os.close(opened)
    sys.exit()


def main() -> None:
    _skip_onnx_start()
    is_nursery = sys.argv[-1] == "nursery"
    channel, lifeline, model, memory_bytes = _fork_on_order(int(sys.argv[1])) if is_nursery else map(int, sys.argv[1:])
    _end_with_parent(lifeline)
    from treestill._blackbox.child.serving import serve  # Slow, so it comes after the tie.

    _limit_resources(memory_bytes)
    serve(socket.socket(fileno=channel), model, memory_bytes)


main()
