"""An input that cannot reach the explained output is not asked for."""

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper

from tests.blackbox.models import FRAME, answers, build, node, reported_files, row_sums, tensor
from tests.support.samples import QUICK
from treestill import DataError, Limits, distill
from treestill._blackbox.onnx_box import reopen
from treestill._blackbox.signature import Signature

ROW = {"temp": 2.04, "speed": -2.56, "wear": 0.42}


def columns(*names):
    return [tensor(name, shape=(None, 1)) for name in names]


def test_its_blanks_cost_no_rows_and_an_earlier_config_may_name_it():
    earlier = {
        "inputs": {name: [name] for name in [*ROW, "ticket_no"]},
        "categorical": ["ticket_no"],
        "feature_groups": {"ticket": ["ticket_no"]},
    }
    result = distill(*reported_files("unused-input"), **QUICK | earlier | {"proxy_rows": 0})
    assert (result.tree.feature_names, result.provenance["rows"]["non_finite"]) == (list(ROW), 0)
    assert "'ticket_no' cannot reach the explained output" in result.warnings[0]
    absent, *others = result.explain([ROW, ROW | {"ticket_no": None}, [*ROW.values()], [*ROW.values(), 7]])
    assert others == [absent] * 3
    assert absent["black_box"]["label"] == 1


def test_gates_reason_codes_and_counterfactuals_may_still_name_it(server, client, name):
    files, path = reported_files("unused-input"), f"/v1/models/{name}"
    assert client.wait(client.submit(name, *files, config=QUICK)).status == "succeeded"
    checks = [{"metric": f"{section}.ticket_no.share", "max": 0} for section in ("importance", "reliance")]
    assert server.post(f"{path}/trees/1/gates", checks=checks)["passed"]
    misspelt = {"checks": [{"metric": "reliance.ticket.share", "max": 0}]}
    assert server.http.post(f"{path}/trees/1/gates", json=misspelt).status_code == 422

    codes = {"codes": [{"code": "T", "columns": ["ticket_no"], "text": "The ticket"}]}
    assert server.http.put(f"{path}/reason-codes", json=codes).is_success
    local = distill(*files, **QUICK)
    for mutable, is_found in ((["ticket_no"], False), (["ticket_no", *ROW], True)):
        wishes = {"target": 0, "mutable": {column: {} for column in mutable}}
        explanations = server.explain(name, [ROW], counterfactuals=wishes)
        explanations += local.explain([ROW], counterfactuals=wishes, reason_codes=codes)
        assert [bool(each["counterfactuals"]) for each in explanations] == [is_found] * 2


def test_a_stored_signature_that_feeds_it_still_runs():
    model, data = reported_files("unused-input")
    outputs, signature, _ = answers(model, data)
    stored = signature.model_dump(exclude={"unused_inputs"})
    stored["columns"].append({"name": "ticket_no", "type": "integer", "accepts_missing": False})
    stored["inputs"]["ticket_no"] = ["ticket_no"]
    with reopen(model, Signature.model_validate(stored), Limits()) as black_box:
        first = {name: np.array([value], float) for name, value in (ROW | {"ticket_no": 7}).items()}
        np.testing.assert_allclose(black_box.predict(first), outputs[:1])


def test_an_ml_net_export_is_served_without_its_label(server, client, name):
    model, data = reported_files("mlnet")
    job = client.wait(client.submit(name, model, data, config=QUICK | {"target": "Label"}))
    assert job.status == "succeeded", job.error
    assert client.version(name, 1).config["outputs"] == ["Probability.output"]
    [explanation] = server.explain(name, [ROW])
    assert explanation["black_box"]["output"][1] == pytest.approx(0.9933, abs=1e-4)
    [listed] = server.http.post(f"/v1/models/{name}:explain", json={"instances": [[*ROW.values(), True]]}).json()[
        "explanations"
    ]
    assert (listed["instance"], listed["black_box"]) == (ROW, explanation["black_box"])
    assert all(server.get(f"/v1/explanations/{each['id']}/replay")["match"] for each in (explanation, listed))


@pytest.mark.parametrize("data", [FRAME, FRAME.assign(tag="unknown")[["tag", "a", "b", "c"]]])
def test_what_it_feeds_is_not_run_and_its_column_feeds_nothing_else(data):
    strict = node("OneHotEncoder", ["tag"], ["z"], domain="ai.onnx.ml", cats_strings=["known"], zeros=0)
    model = build([strict, *row_sums()], [tensor("x"), tensor("tag", TensorProto.STRING, (None, 1))], ["y", "z"])
    outputs, signature, _ = answers(model, data, outputs=["y"])
    assert signature.inputs == {"x": ["a", "b", "c"]}
    np.testing.assert_allclose(outputs[:, 0], FRAME.sum(axis=1), atol=1e-5)


def test_it_keeps_its_place_in_an_array():
    model = build([node("Sub", ["c", "a"], ["y"])], columns("a", "b", "c"))
    np.testing.assert_allclose(answers(model, FRAME.to_numpy())[0][:, 0], FRAME.c - FRAME.a, atol=1e-5)


def test_it_is_left_out_when_the_values_choose_the_output():
    nodes = [node("Sigmoid", ["a"], ["y"]), node("Mul", ["b", "ten"], ["z"])]
    model = build(nodes, columns("a", "b"), ["y", "z"], ten=np.float32(10))
    assert answers(model, FRAME, reading="positive_probability")[1].unused_inputs == {"b": ["b"]}


def test_an_input_that_only_a_branch_reads_is_needed():
    branch = helper.make_graph([node("Add", ["a", "b"], ["sum"])], "branch", [], columns("sum"))
    model = build([node("If", ["yes"], ["y"], then_branch=branch, else_branch=branch)], columns("a", "b"), yes=True)
    with pytest.raises(DataError, match="'b'"):
        answers(model, pd.DataFrame({"a": FRAME.a}))
