"""A row or a file that the model would misread is refused at every way in, unless production saw the same."""

import json

import numpy as np
import pytest

from tests.batches.test_batches import download, nightly, submit
from tests.support import samples
from tests.support.api import problem
from treestill import DataError, distill
from treestill_service.client import ApiError


def score(row):
    return 1 / (1 + np.exp(-samples.loan_score(row)))


@pytest.mark.parametrize("home", ["Rent", "rent  ", "NULL"])
def test_a_misspelt_level_is_refused_unless_productions_score_matches(server, client, loans, name, home):
    row, path = samples.ROW | {"home": home}, f"/v1/models/{loans}/trees/1"
    for route in (f"{path}/explanations", f"{path}/predictions", f"/v1/models/{loans}:explain"):
        assert server.http.post(route, json={"instances": [samples.ROW, row]}).status_code == 422
    for unconfirmed in (
        {"production_scores": [score(samples.ROW)]},
        {"production_scores": [score(row)], "black_box": False},
    ):
        with pytest.raises(ApiError) as refused:
            client.explain(loans, [row], prediction_ids=[name], **unconfirmed)
        assert refused.value.code == "invalid_data"
    assert list(client.find_explanations(prediction_id=name)) == []

    (made,) = client.explain(loans, [row], production_scores=[score(row)])
    assert made["instance"] == row and client.replay(made["id"])["match"]
    assert client.explain(loans, [row | {"home": "boat"}])[0]["black_box"]


def test_an_evaluation_refuses_a_misspelt_level(server, loans):
    table = nightly()
    table.loc[4, "home"] = "Own"
    sent = server.http.post(f"/v1/models/{loans}/trees/1/evaluations", files={"data": table.to_csv().encode()})
    assert "row 6, column 'home'" in problem(sent, 422, "invalid_data")


def test_the_library_refuses_it_too(tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(samples.loan_model())
    result, row = distill(model, samples.loan_table(), **samples.QUICK), samples.ROW | {"home": "Rent"}
    with pytest.raises(DataError, match="'Rent'"):
        result.explain(row)
    assert result.explain(row, production_scores=[score(row)])[0]["production"]["matches"]
    with pytest.raises(DataError, match="Evaluation table"):
        distill(model, samples.loan_table(), evaluation=nightly().assign(home="Rent"), **samples.QUICK)


def test_a_batch_rejects_the_misspelt_rows_that_no_score_confirms(server, loans):
    table = nightly(30)
    table.loc[:19, "home"], table.loc[20, "home"] = "RENT ", "boat"
    table["p"] = score(table).where(table.index < 5)
    table.loc[0, "p"] = 0.999
    job = server.finish(submit(server, loans, table, id_column="id", score_column="p", calls=0))
    assert download(server, job).prediction_id.tolist() == table.id.drop([0, *range(5, 20)]).tolist()
    home = {"column": "home", "missing": 0, "unseen": 1, "out_of_range": 0, "misspelt": 20}
    assert home in job["batch"]["columns"] and job["batch"]["rejected"] == 16 and "RENT" not in json.dumps(job)


def test_a_broken_column_fails_the_batch_unless_it_is_confirmed(server, client, loans, name):
    table = nightly(20, prefix=name).assign(debt=lambda own: 100 * own.debt).rename(columns={"id": "prediction_id"})
    for broken in (table, nightly(20).assign(income=None)):
        job = server.finish(submit(server, loans, broken, calls=0))
        assert (job["status"], job["error"]["code"], job["batch"]["explained"]) == ("failed", "unlike_reference", 0)
    assert [one["missing"] for one in job["batch"]["columns"] if one["column"] == "income"] == [20]
    problem(submit(server, loans, table, accept_columns=["dbet"]), 422, "invalid_request")
    assert server.finish(submit(server, loans, table, accept_columns=["age"]))["status"] == "failed"
    assert server.finish(submit(server, loans, table.assign(p=0.5), score_column="p"))["status"] == "failed"
    assert list(client.find_explanations(prediction_id=table.prediction_id[0])) == []

    scored = server.finish(submit(server, loans, table.assign(p=score(table)), score_column="p", calls=0))
    accepted = client.wait(client.submit_batch(loans, table.to_csv().encode(), accept_columns=["debt"], calls=0))
    assert (scored["batch"]["explained"], accepted.batch.explained) == (20, 20)
    assert download(server, scored).prediction_id.tolist() == table.prediction_id.tolist()


def test_the_command_checks_a_file_that_it_sends_as_a_request(treestill, loans, name, tmp_path):
    table, path = nightly(5, prefix=name).rename(columns={"id": "prediction_id"}), tmp_path / "rows.csv"
    command = ("explain", loans, "--rows", path, "--json", "--calls", 0)
    for broken in (table.assign(home="Rent"), table.assign(income=None)):
        broken.to_csv(path, index=False)
        assert treestill(*command).returncode == 2
    made = json.loads(treestill(*command, "--accept-column", "income").stdout)
    assert [one["prediction_id"] for one in made] == table.prediction_id.tolist()


@pytest.mark.parametrize("number", [float("inf"), np.float32("-inf")])
def test_the_client_does_not_send_infinity_as_missing(client, loans, number):
    for rows, scores in (([samples.ROW | {"income": number}], None), ([samples.ROW], [number])):
        with pytest.raises(ApiError) as refused:
            client.explain(loans, rows, production_scores=scores)
        assert (refused.value.status, refused.value.code) == (422, "invalid_data")
    assert client.explain(loans, [samples.ROW | {"income": float("nan")}])[0]["instance"]["income"] is None
