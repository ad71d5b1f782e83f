"""What the costliest JSON bodies do to an API process: `python -m benchmarks.bodies`. Linux only.

Each goes to a new server, whose address space is capped. Its memory is given as a ratio to the size of the body.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import orjson
import pandas as pd
import psutil
from onnx import TensorProto, helper, numpy_helper

from tests.support import samples
from tests.support.deployment import Deployment, Server

ROWS, MEBIBYTE = 10_000, 2**20
CAP = 8 * 2**30
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 100)).round(2)).add_prefix("x")


def wide_model() -> bytes:
    weights = numpy_helper.from_array(np.ones((WIDE.shape[1], 1), np.float32), "weights")
    rows = helper.make_tensor_value_info("rows", TensorProto.FLOAT, [None, WIDE.shape[1]])
    total = helper.make_tensor_value_info("total", TensorProto.FLOAT, [None, 1])
    nodes = [helper.make_node("MatMul", ["rows", "weights"], ["total"])]
    graph = helper.make_graph(nodes, "wide", [rows], [total], [weights])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def rows_with(extra: Callable[[int], object]) -> bytes:
    return orjson.dumps({"instances": [samples.ROW | {"extra": extra(row)} for row in range(ROWS)]})


BODIES: dict[str, Callable[[], bytes]] = {
    "wrong: 10,000 numbers as rows": lambda: orjson.dumps({"instances": [1] * ROWS}),
    "wrong: 128 MiB of numbers as rows": lambda: b'{"instances":[' + b"1," * (64 * MEBIBYTE - 10) + b"1]}",
    "wrong: most unknown keys": lambda: b"{%b}" % b",".join(b'"%d":0' % key for key in range(9_999_000)),
    "valid: 10,000 plain rows": lambda: orjson.dumps({"instances": [samples.ROW] * ROWS}),
    "valid: 2,000 wide rows": lambda: orjson.dumps({"instances": WIDE.to_dict("records"), "calls": 0}),
    "valid: longest unseen levels": lambda: orjson.dumps({"instances": [samples.ROW | {"home": "x" * 100_000}] * 1340}),
    "valid: most objects": lambda: rows_with(lambda _: [{"a": "bc"}] * 88),
    "valid: most texts": lambda: rows_with(lambda _: ["abcde😀"] * 970),
    "valid: most keys": lambda: rows_with(lambda row: {f"{row * 970 + key:x}": "ab" for key in range(940)}),
}


def peak_bytes(server: Server) -> int:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", status)[0])


def measure(server: Server, model: str, body: bytes) -> tuple[int, int, float]:
    """Return the status, the growth of the server's peak memory, and the longest that /healthz took meanwhile."""
    psutil.Process(server.pid).rlimit(psutil.RLIMIT_AS, (CAP, CAP))
    server.explain(model, WIDE[:1].to_dict("records") if model == "wide" else [samples.ROW])
    before, longest = peak_bytes(server), 0.0
    url, headers = f"{server.url}/v1/models/{model}/trees/1/explanations", {"content-type": "application/json"}
    with ThreadPoolExecutor(1) as threads:
        sent = threads.submit(httpx.post, url, content=body, headers=headers, timeout=600, trust_env=False)
        while not sent.done():
            started = time.perf_counter()
            server.get("/healthz")
            longest = max(longest, time.perf_counter() - started)
            time.sleep(0.05)
    return sent.result().status_code, peak_bytes(server) - before, longest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="Try only the bodies whose name has this in it.")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as directory, Deployment(Path(directory)) as deployment:
        distilling, small = deployment.serve(), samples.QUICK | {"algorithm": "cart"}
        distilling.distil("loans")
        distilling.distil("wide", wide_model(), WIDE.to_csv(index=False).encode(), config=small)
        print("| Body | MiB | Status | Peak MiB added | / body | Longest /healthz |")
        for name, make in BODIES.items():
            if only in name:
                server, body = deployment.serve(workers=0), make()
                status, added, longest = measure(server, "wide" if "wide" in name else "loans", body)
                server.kill()
                sizes = f"{len(body) / MEBIBYTE:.3g} | {status} | {added / MEBIBYTE:.0f} | {added / len(body):.1f}×"
                print(f"| {name} | {sizes} | {longest:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
