"""A bad request gets a problem document that names the cause."""

import json

import pytest

from tests.support import samples
from tests.support.api import problem
from tests.support.marks import on_both_databases
from treestill_service._platform.settings import Settings

ROW = samples.ROW
MODEL, DATA = ("model", ("m.onnx", samples.loan_model())), ("data", ("d.csv", samples.loan_csv()))


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [
        ("/v1/models/nobody/trees/1", 404, "model_not_found"),
        ("/v1/models/loans/trees/2/fidelity", 404, "version_not_found"),
        ("/v1/models/loans/trees/production", 404, "alias_not_found"),
        ("/v1/models/loans/trees/99999999999999999999", 422, "invalid_request"),
        ("/v1/models/loans%0A/trees/1", 422, "invalid_request"),
        ("/v1/models/9lives/trees", 422, "invalid_request"),
        ("/v1/models/loans/trees?cursor=abc", 422, "invalid_request"),
        ("/v1/jobs/nothing", 404, "job_not_found"),
        ("/v1/jobs/a%00b", 422, "invalid_request"),
        ("/v1/jobs/nothing?wait=nan", 422, "invalid_request"),
        ("/v1/explanations/nothing", 404, "explanation_not_found"),
        ("/v2/models", 404, "route_not_found"),
        ("/v1/models/loans/distillations", 405, "method_not_allowed"),
    ],
)
@on_both_databases
def test_what_is_not_there(server, loans, path, status, code):
    response = server.http.get(path)

    assert problem(response, status, code)
    assert response.json()["request_id"] == response.headers["x-request-id"]


@pytest.mark.parametrize(
    ("body", "code", "named"),
    [
        ({}, "invalid_request", "instances"),
        ({"instances": []}, "invalid_request", "instances"),
        ({"instances": ROW}, "invalid_request", "list"),
        ({"instances": [ROW], "blackbox": False}, "invalid_request", "blackbox"),
        ({"instances": [ROW], "prediction_ids": ["a", "b"]}, "invalid_request", "2 prediction_ids"),
        ({"instances": [ROW], "prediction_ids": ["a\0"]}, "invalid_request", "prediction_ids[0]"),
        ({"instances": [ROW, {"age": 30, "income": 1, "home": "own"}]}, "invalid_data", "debt"),
        ({"instances": [ROW | {"age": "old"}]}, "invalid_data", "old"),
        ({"instances": [ROW | {"age": [1]}]}, "invalid_data", "age"),
        ({"instances": [ROW], "reasons_for": "approved"}, "invalid_data", "approved"),
        ({"instances": [ROW | {"age": float("nan")}]}, "invalid_json", "NaN"),
        ({"instances": [ROW | {"home": "\ud800"}]}, "invalid_json", "surrogate"),
        ({"instances": [ROW | {"note": json.loads("[" * 300 + "]" * 300)}]}, "invalid_data", "nested"),
    ],
)
@on_both_databases
def test_a_bad_request_for_explanations(server, loans, body, code, named):
    response = server.http.post(
        f"/v1/models/{loans}/trees/1/explanations",
        content=json.dumps(body),
        headers={"content-type": "application/json"},
    )

    assert named in problem(response, 422, code)


@pytest.mark.parametrize(
    ("ref", "content", "named"),
    [("1", b"", "body is required"), ("1", b"null", "body"), ("1", b"[]", "body"), ("-1", None, "'ref' in the path")],
)
def test_a_bad_path_or_an_absent_body(server, loans, ref, content, named):
    response = server.http.post(
        f"/v1/models/{loans}/trees/{ref}/explanations",
        content=json.dumps({"instances": [ROW]}) if content is None else content,
        headers={"content-type": "application/json"},
    )

    assert named in problem(response, 422, "invalid_request")


def test_json_sent_as_a_form_is_told_which_header_to_add(server, loans):
    response = server.http.post(f"/v1/models/{loans}/trees/1/predictions", data={"instances": "[]"})

    assert "Content-Type: application/json" in problem(response, 415, "unsupported_media_type")


@on_both_databases
def test_one_bad_instance_stores_none_of_its_request(server, shared_deployment, loans, name):
    body = {"instances": [ROW, ROW | {"age": "old"}], "prediction_ids": [name, name]}

    problem(server.http.post(f"/v1/models/{loans}/trees/1/explanations", json=body), 422, "invalid_data")
    assert shared_deployment.query(f"SELECT id FROM explanations WHERE prediction_id = '{name}'") == []


@pytest.mark.parametrize(
    ("parts", "code", "named"),
    [
        ([MODEL], "missing_file", "'data'"),
        ([MODEL, ("data", ("", b""))], "missing_file", "'data'"),
        ([MODEL, ("data", (None, b"loans.csv"))], "missing_file", "data=@FILE"),
        ([MODEL, ("data", ("d.csv", b""))], "empty_file", "'data'"),
        ([MODEL, DATA, DATA], "invalid_request", "twice"),
        ([MODEL, DATA, ("settings", (None, b"{}"))], "invalid_request", "settings"),
        ([MODEL, DATA, ("config", (None, b"{'max_leaves': 4}"))], "invalid_json", "'config'"),
        ([MODEL, DATA, ("config", (None, b"[4]"))], "invalid_request", "JSON object"),
        ([MODEL, DATA, ("config", (None, b'{"max_leafs": 4}'))], "invalid_config", "max_leaves"),
        ([MODEL, DATA, ("config", ("c.json", b'\xef\xbb\xbf{"holdout": 2}'))], "invalid_config", "holdout"),
    ],
)
def test_a_bad_form_makes_no_job(server, name, parts, code, named):
    assert named in problem(server.http.post(f"/v1/models/{name}/distillations", files=parts), 422, code)
    assert server.get("/v1/jobs", model=name)["items"] == []


def test_a_body_that_is_no_form(server, name):
    path, multipart = f"/v1/models/{name}/distillations", {"content-type": "multipart/form-data; boundary=x"}

    problem(server.http.post(path, json={}), 415, "unsupported_media_type")
    problem(server.http.post(path, content=b"--x\r\nno header here\r\n\r\n", headers=multipart), 400, "invalid_form")
    problem(server.http.post(path, content=b"--x\r\n", headers=multipart), 400, "incomplete_upload")


def test_latest_is_no_name_for_a_model(server):
    assert "reserved" in problem(server.submit("latest"), 422, "invalid_request")


def test_the_address_that_kubernetes_gives_a_service_is_not_a_port(monkeypatch):
    monkeypatch.setenv("TREESTILL_PORT", "tcp://10.0.0.7:8000")
    assert Settings().port == 8000
