"""A model can fail its own query, and nothing else."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.blackbox.models import FRAME, answers, build, node, row_sums, tensor
from treestill import LimitError, Limits, ModelError
from treestill._base.config import Config
from treestill._blackbox.connecting import connect

pytestmark = pytest.mark.usefixtures("unforked_models")

ORDINARY = {name: np.ones(1) for name in "abc"}
HUGE = {name: np.full(1, 1e15) for name in "abc"}


def largest_input(name):
    return [node("ReduceMax", ["x"], ["largest"], keepdims=0), node("Cast", ["largest"], [name], to=TensorProto.INT64)]


def looping_model():
    """Runs an empty loop, which the runtime cannot interrupt, as many times as its largest input."""
    carried = [tensor("go", TensorProto.BOOL, ()), tensor("kept")]
    body = helper.make_graph([], "body", [tensor("step", TensorProto.INT64, ()), *carried], carried)
    loop = node("Loop", ["steps", "yes", "x"], ["looped"], body=body)
    return build([*largest_input("steps"), loop, *row_sums("looped")], yes=True)


def greedy_model():
    """Allocates as many floats as its largest input."""
    nodes = [
        *largest_input("size"),
        node("Reshape", ["size", "one"], ["shape"]),
        node("ConstantOfShape", ["shape"], ["zeros"]),
        node("ReduceSum", ["zeros"], ["zero"]),
        node("Add", ["x", "zero"], ["same"]),
    ]
    return build([*nodes, *row_sums("same")], one=[1])


def connected(model, **limits):
    """Return the black box and its process."""
    before = set(psutil.Process().children())
    black_box, _ = connect(model, FRAME.abs() + 1, Config(), Limits(**limits))
    (child,) = set(psutil.Process().children()) - before
    return black_box, child


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_until_busy(process):
    start = process.cpu_times().user
    wait_until(lambda: process.cpu_times().user > start + 0.05)


def test_an_endless_loop_fails_its_query_and_the_next_is_answered():
    black_box, child = connected(looping_model(), model_seconds=2)
    with black_box:
        with pytest.raises(ModelError, match="time limit of 2 seconds") as raised:
            black_box.predict(HUGE)
        assert raised.value.code == "model_timeout"
        assert has_ended(child)
        assert black_box.predict(ORDINARY).tolist() == [[3]]


def test_loading_has_the_time_limit_too():
    products = [node("MatMul", [f"m{step}", f"m{step}"], [f"m{step + 1}"]) for step in range(1000)]
    nodes = [node("ConstantOfShape", ["shape"], ["m0"]), *products, node("ReduceSum", ["m1000"], ["folded"])]
    with pytest.raises(ModelError, match="did not load within its time limit"):
        answers(
            build([*nodes, node("Add", ["x", "folded"], ["y"])], shape=[2000, 2000]), FRAME, Limits(model_seconds=0.5)
        )


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the memory limit.")
def test_a_greedy_model_fails_its_query_and_the_next_is_answered():
    with connected(greedy_model(), model_memory_bytes=2**30)[0] as black_box:
        with pytest.raises(ModelError, match="memory limit of 1 GB"):
            black_box.predict({name: np.full(1, 4e8) for name in "abc"})
        assert black_box.predict(ORDINARY).tolist() == [[3]]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the memory limit.")
def test_a_batch_that_does_not_fit_is_split():
    nodes = [node("Tile", ["x", "repeats"], ["wide"]), node("ReduceMax", ["wide", "axes"], ["y"])]
    rows = np.tile(FRAME, (25, 1))
    outputs = answers(build(nodes, repeats=[1, 50_000], axes=[1]), rows, Limits(model_memory_bytes=2**29))[0]
    np.testing.assert_allclose(outputs.ravel(), rows.max(axis=1), atol=1e-6)


def test_a_crash_fails_its_query_and_the_next_is_answered_though_the_file_is_gone(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(looping_model())
    black_box, child = connected(path)
    path.unlink()
    with black_box, ThreadPoolExecutor() as pool:
        query = pool.submit(black_box.predict, HUGE)
        wait_until_busy(child)
        child.send_signal(signal.SIGSEGV)
        with pytest.raises(ModelError, match=r"crashed the runtime \(Segmentation fault"):
            query.result()
        assert black_box.predict(ORDINARY).tolist() == [[3]]


def test_closing_ends_a_running_query():
    black_box, child = connected(looping_model())
    with ThreadPoolExecutor() as pool:
        query = pool.submit(black_box.predict, HUGE)
        wait_until_busy(child)
        black_box.close()
        with pytest.raises(ModelError, match="closed"):
            query.result()
    assert has_ended(child)


def test_the_child_outlives_the_thread_that_started_it_and_serves_many():
    with ThreadPoolExecutor() as pool:
        black_box, child = pool.submit(connected, build(row_sums())).result()
    with black_box, ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: black_box.predict({name: np.full(1, n) for name in "abc"}).item(), range(200))
        assert list(sums) == list(range(0, 600, 3))
        assert not has_ended(child)


def test_a_forgotten_black_box_ends_its_child():
    child = connected(build(row_sums()))[1]
    assert has_ended(child)


def test_a_refused_table_leaves_no_child():
    before = set(psutil.Process().children())
    with pytest.raises(LimitError):
        answers(build(row_sums()), FRAME, Limits(table_rows=5))
    assert set(psutil.Process().children()) <= before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_daemon_pool_worker_can_start_a_child_and_leaves_its_parents_alone():
    black_box, child = connected(build(row_sums()))
    with black_box:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(answers, (build(row_sums()), [[1, 2, 3]]))[0].tolist() == [[6]]
        assert black_box.predict(ORDINARY).tolist() == [[3]]
        assert not has_ended(child)


UNGUARDED_SCRIPT = """
import sys
import numpy as np
from treestill._blackbox.connecting import connect
from treestill._base.config import Config
from treestill._base.limits import Limits

black_box, _ = connect(sys.argv[1], np.ones((5, 3)), Config(), Limits())
print("onnx" in sys.modules or "onnxruntime" in sys.modules, flush=True)
black_box.predict({name: np.full(1, 1e15) for name in black_box.signature.inputs["x"]})
"""


def test_a_busy_child_ends_when_its_parent_is_killed(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    (tmp_path / "model.onnx").write_bytes(looping_model())
    command, environment = [sys.executable, "script.py", "model.onnx"], os.environ | {"SECRET": "1"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert parent.stdout.readline() == "False\n", "the parent must not load the model's libraries"
            (child,) = psutil.Process(parent.pid).children()
            assert "SECRET" not in child.environ()
            wait_until_busy(child)
        finally:
            parent.kill()
    wait_until(lambda: has_ended(child))


def external_tensor():
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1], data_location=TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value="private/notes.txt")
    return weights


def hidden_in(place):
    constant = node("Constant", [], ["w"], value=external_tensor())
    add = node("Add", ["x", "w"], ["y"])
    if place == "initializer":
        return build([add], w=external_tensor())
    if place == "attribute":
        return build([constant, add])
    if place == "sparse":
        sparse = helper.make_sparse_tensor(external_tensor(), numpy_helper.from_array(np.array([0])), [1])
        return build([node("Constant", [], ["w"], sparse_value=sparse), add])
    if place == "subgraph":
        branch = helper.make_graph([add], "branch", [], [tensor("y")], [external_tensor()])
        return build([node("If", ["yes"], ["z"], then_branch=branch, else_branch=branch)], outputs=["z"], yes=True)
    function = helper.make_function("local", "F", ["x"], ["y"], [constant, add], [helper.make_opsetid("", 18)])
    return build([node("F", ["x"], ["y"], domain="local")], functions=[function])


@pytest.mark.parametrize("place", ["initializer", "attribute", "sparse", "subgraph", "function"])
def test_external_tensors_are_refused_wherever_they_are(place):
    with pytest.raises(ModelError, match=r"separate file \('notes.txt'\)"):
        answers(hidden_in(place), FRAME)


def test_the_runtime_could_not_read_the_file_either(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "notes.txt").write_text("1234")
    script = "import sys; from treestill._blackbox.child.loading import start_session as load;"
    script += "load(sys.stdin.buffer.read())"
    result = subprocess.run(
        [sys.executable, "-c", script], input=hidden_in("initializer"), capture_output=True, cwd=tmp_path
    )
    assert b"/dev/null/private/notes.txt" in result.stderr


@pytest.mark.parametrize(("model", "message"), [(b"", "is empty"), (b"a,b\n1,2\n", "not an ONNX"), (3, "not int")])
def test_what_is_no_model(model, message):
    with pytest.raises(ModelError, match=message):
        answers(model, FRAME)


def test_a_model_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "model.onnx").open("wb") as file:
        file.truncate(600 * 2**20)
    with pytest.raises(LimitError, match="600 MB, and the limit is 512 MB"):
        answers(tmp_path / "model.onnx", FRAME)
