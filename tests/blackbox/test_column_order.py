"""A model whose input does not name its columns: what confirms their order, and what follows if nothing does."""

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler
from sqlalchemy import select, text

from tests.blackbox.models import CASES, FRAME, answers, build, node, pasted_configs, tensor, zoo_files
from tests.support.api import problem
from tests.support.samples import QUICK, loan_model, loan_table
from treestill import ConfigError
from treestill_service._platform.database.tables import version_bodies
from treestill_service.client import ApiError

POSITIONAL = [
    name for name, case in CASES.items() if case["outcome"] == "works" and len(case["solution"]["inputs"]) == 1
]
BARE = build([node("MatMul", ["x", "w"], ["y"])], w=np.array([[1], [2], [3]], np.float32))
CONFIG = QUICK | {"proxy_rows": 0}
GATE = {"checks": [{"metric": "holdout.r2", "min": 0.5}]}


def offered(model, table, **config):
    with pytest.raises(ConfigError) as raised:
        answers(model, table, **config)
    assert raised.value.code == "needs_hint"
    [config] = pasted_configs(str(raised.value))
    return config["inputs"]


@pytest.mark.parametrize("name", POSITIONAL)
def test_a_real_export_confirms_its_order_and_corrects_another(name):
    model, data = zoo_files(name)
    table = pd.read_csv(data)
    assert answers(model, table)[1].column_order == "graph"
    assert offered(model, table[sorted(table)]) == CASES[name]["solution"]["inputs"]


def applicants(rows, seed):
    random = np.random.default_rng(seed)
    columns = {"income": random.lognormal(10, 0.4, rows), "grade": random.integers(1, 5, rows)}
    return pd.DataFrame(columns | {"age": random.integers(18, 80, rows), "debt": random.uniform(0, 1, rows)})


@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer(), StandardScaler(), Ridge()],
        [MinMaxScaler(), Ridge()],
        [RobustScaler(), GradientBoostingRegressor(n_estimators=20)],
        [
            make_column_transformer((OneHotEncoder(), [1]), remainder="passthrough"),
            GradientBoostingRegressor(n_estimators=20),
        ],
    ],
)
def test_a_pipeline_is_followed_and_a_small_later_table_is_not_refused(steps):
    rows = applicants(500, 0).to_numpy(np.float32)
    model = to_onnx(make_pipeline(*steps).fit(rows, (rows / rows.std(axis=0)).sum(axis=1)), rows[:1])
    later = applicants(40, 1).eval("income = income * 1.3")
    assert answers(model, later)[1].column_order == "graph"
    assert offered(model, later[["debt", "age", "income", "grade"]]) == {"X": list(later)}


def test_a_column_in_another_unit_or_in_anothers_place_confirms_nothing():
    model, data = zoo_files("sklearn_float64_network")
    table = pd.read_csv(data)
    table[table.columns[0]] *= 10_000
    assert answers(model, table)[1].column_order == "guess"


def test_a_config_that_the_graph_contradicts_is_corrected():
    name = "sklearn_forest_zipmap"
    right = CASES[name]["solution"]["inputs"]
    assert offered(*zoo_files(name), inputs={"X": sorted(right["X"])}) == right


def test_only_what_the_graph_shows_is_filled_in():
    assert offered(*zoo_files("sklearn_extra_columns")) == CASES["sklearn_extra_columns"]["solution"]["inputs"]
    assert offered(BARE, FRAME.assign(d=1)) == {"x": ["COLUMN"] * 3}


def test_columns_that_look_alike_are_told_apart_only_on_the_rows_of_training():
    rows, others = np.random.default_rng(0).normal(size=(2, 400, 3)).astype(np.float32)
    model = to_onnx(make_pipeline(StandardScaler(), Ridge()).fit(rows, rows @ [1, 2, 3]), rows[:1])
    assert [answers(model, table)[1].column_order for table in (rows, others)] == ["graph", "guess"]


def test_no_column_stands_in_for_a_missing_one_and_feeds_its_own_input_too():
    with pytest.raises(ConfigError, match="both"):
        answers(loan_model(), loan_table(20).drop(columns="income"), inputs={"income": ["age"]})


def tree_ensemble(first_mode, **more):
    """One tree: 1 if the first test holds, else 2 if b <= 0.5, else 3."""
    branches = {"nodes_featureids": [0, 1], "nodes_truenodeids": [0, 1], "nodes_falsenodeids": [1, 2]}
    branches |= {"nodes_trueleafs": [1, 1], "nodes_falseleafs": [0, 1], "leaf_targetids": [0, 0, 0]}
    tensors = {"nodes_modes": np.uint8([first_mode, 0]), "nodes_splits": np.float32([100, 0.5])}
    tensors |= {"leaf_weights": np.float32([1, 2, 3])} | more
    branches |= {name: numpy_helper.from_array(values) for name, values in tensors.items()}
    trees = node("TreeEnsemble", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, tree_roots=[0], **branches)
    model = onnx.load_from_string(build([trees], [tensor("x", TensorProto.FLOAT, (None, 2))]))
    model.opset_import[1].CopyFrom(helper.make_opsetid("ai.onnx.ml", 5))
    return model


def test_the_current_tree_operator_is_run_and_read():
    table = pd.DataFrame({"a": [50, 150, 150] * 20, "b": [0, 0, 1] * 20})
    outputs, signature, _ = answers(tree_ensemble(0), table)
    assert (outputs[:3, 0].tolist(), signature.column_order) == ([1, 2, 3], "graph")
    assert offered(tree_ensemble(0), table[["b", "a"]]) == {"x": ["a", "b"]}


def test_codes_that_could_be_numbered_either_way_are_not_confirmed():
    model = tree_ensemble(6, membership_values=np.float32([1, 2, np.nan]))
    table, inputs = pd.DataFrame({"a": [1, 2, 3] * 20, "b": [0, 0, 1] * 20}), {"x": ["a", "b"]}
    outputs, signature, _ = answers(model, table, inputs=inputs)
    assert (outputs[:3, 0].tolist(), signature.doubtful_codes) == ([1, 1, 3], ["a"])
    confirmed, signature, _ = answers(model, table, inputs=inputs, levels={"a": [0, 1, 2, 3]})
    assert (confirmed.tolist(), signature.unconfirmed) == (outputs.tolist(), None)


def test_a_guess_goes_nowhere_until_a_config_or_an_earlier_version_confirms_it(server, client, name):
    def distil(columns, **config):
        table = FRAME[list(columns)].to_csv(index=False).encode()
        job = client.wait(client.submit(name, BARE, table, config=CONFIG | config, gate=GATE, promote="live"))
        inferred = client.version(name, job.version).provenance["inferred"]
        return (
            job.version,
            "".join(inferred["inputs"]["x"]),
            inferred["column_order"],
            job.gate.passed,
            job.promotion.status,
        )

    assert distil("abc") == (1, "abc", "guess", False, "blocked")
    assert distil("cba") == (2, "abc", "guess", False, "blocked")
    with pytest.raises(ApiError) as raised:
        client.set_alias(name, "live", 1)
    assert raised.value.code == "policy_not_met"
    assert 'name="waiver"' in server.http.get(f"/models/{name}", headers={"Accept": "text/html"}).text
    assert distil("abc", inputs={"x": ["b", "a", "c"]}) == (3, "bac", "config", True, "promoted")
    assert distil("abc") == (4, "bac", "earlier_version", True, "promoted")
    assert distil("abc") == (4, "bac", "earlier_version", True, "unchanged")


def test_an_earlier_releases_guess_serves_but_counts_as_no_confirmation(deployment):
    server, table = deployment.host(), FRAME.to_csv(index=False).encode()
    server.distil("old", BARE, table, config=CONFIG | {"inputs": {"x": [*"abc"]}}, promote="live")

    def store_as_before_0_3(*warnings):
        with deployment.database() as database, database.write() as connection:
            if database.is_postgres:
                connection.exec_driver_sql("SET LOCAL session_replication_role = replica")
            else:
                for name in connection.scalars(text("SELECT name FROM sqlite_master WHERE type = 'trigger'")).all():
                    connection.exec_driver_sql(f"DROP TRIGGER {name}")
            signature = connection.scalar(select(version_bodies.c.signature))
            signature.pop("column_order", None)
            connection.execute(version_bodies.update().values(signature=signature, warnings=warnings))
        return deployment.host()

    assert store_as_before_0_3().post("/v1/models/old/trees/1/gates", **GATE)["passed"]
    server = store_as_before_0_3(
        "The model does not name its columns, so they were taken in the table's order, which must be the order of "
        'training. To confirm or change that, set the config {"inputs": {"x": ["a", "b", "c"]}}'
    )

    assert server.explain("old", [{"a": 1, "b": 1, "c": 1}], "live")[0]["black_box"]["output"] == [6]
    assert not server.post("/v1/models/old/trees/1/gates", **GATE)["passed"]
    path = "/v1/models/old/aliases/other"
    problem(server.http.put(path, json={"version": 1}), 409, "policy_not_met")
    server.http.put(f"{path}/policy", json={"require_approval": True}).raise_for_status()
    refusal = server.http.put(path, json={"version": 1}).json()["detail"]
    assert "it has not been approved and nothing confirms the order" in refusal and "--waiver" in refusal
    assert server.http.put(path, json={"version": 1, "waiver": "Incident 7"}).json()["waiver"] == "Incident 7"
    server.distil("old", BARE, table, config=CONFIG)
    assert server.get("/v1/models/old/trees/2")["provenance"]["inferred"]["column_order"] == "guess"
