"""What would cost too much to check, to hold or to store is refused, and early."""

import json
import tracemalloc
from types import SimpleNamespace

import orjson
import pytest
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, ValidationError

from tests.batches.test_batches import download, submit
from tests.support import samples
from tests.support.api import problem
from treestill._base.config import Config
from treestill._explain import records
from treestill._gate.gate import Gate
from treestill._tables.instances import InstanceReader
from treestill_service._app.assembly import create_app
from treestill_service._batches.shapes import BatchOptions
from treestill_service._platform.http import json_bodies

ROW, MANY = samples.ROW, 1000
JSON = {"content-type": "application/json"}
EXPLAINING = ("/v1/models/{}/trees/1/explanations", "/v1/models/{}:explain", "/v1/models/{}/trees/1/predictions")
FIELDS = (getattr(route, "body_field", None) for route in iter_route_contexts(create_app(None).routes))
BODIES = {
    model
    for field in filter(None, FIELDS)
    for model in getattr(field.field_info.annotation, "__args__", [field.field_info.annotation])
    if isinstance(model, type) and issubclass(model, BaseModel)
}


def crowds(schema, definitions):
    """Yield documents that each fill one list or object of `schema` with wrong items, or with unknown keys."""
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    for member in schema.get("anyOf", ()):
        yield from crowds(member, definitions)
    if schema.get("type") == "array":
        count = min(MANY, schema.get("maxItems", MANY))
        yield from ([item] * count for item in ([[]], *crowds(schema["items"], definitions)))
    if schema.get("type") == "object":
        others = schema.get("additionalProperties")
        for item in ([[]], *(crowds(others, definitions) if isinstance(others, dict) else ())):
            yield dict.fromkeys(map(str, range(MANY)), item)
        for name, member in schema.get("properties", {}).items():
            yield from ({name: item} for item in crowds(member, definitions))


@pytest.mark.parametrize(
    "model", [*sorted(BODIES, key=str), Config, Gate, BatchOptions], ids=lambda model: model.__name__
)
def test_no_list_or_object_of_any_request_gets_an_error_for_each_item(model):
    schema, errors = model.model_json_schema(), []
    for document in crowds(schema, schema.get("$defs")):
        try:
            model.model_validate(document)
        except ValidationError as error:
            errors.append(error.error_count())

    assert len(BODIES) >= 12
    # A gate has at most 200 checks, and names each that is wrong.
    assert 0 < max(errors) <= (200 * 12 if model is Gate else 15)


@pytest.mark.parametrize("path", EXPLAINING)
@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"instances": [1] * 10_000}, 422, "'instances[0]'"),
        ({"instances": [1] * 250_000}, 413, "250,000 instances"),
        ({"instances": [{}], "metadata": [1] * 250_000}, 422, "metadata"),
        (dict.fromkeys(map(str, range(40_000)), 1), 422, "'0' in the body is not a known field"),
    ],
)
def test_a_wrong_body_costs_a_small_multiple_of_its_size(server, path, body, status, named):
    content = json.dumps(body).encode()
    server.http.post(path.format("any"), json={})
    tracemalloc.start()
    try:
        response = server.http.post(path.format("any"), content=content, headers=JSON)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert named in problem(response, status, "invalid_request" if status == 422 else "limit_exceeded")
    assert peak < 40 * len(content)


def test_values_are_counted_before_they_are_parsed(deployment):
    server = deployment.host(workers=0, max_request_values=1000)
    for unfinished in (b"[" + b"1," * 1000, b"[" * 101):
        response = server.http.post("/v1/erasures", content=unfinished, headers=JSON)
        assert "TREESTILL_MAX_REQUEST_VALUES" in problem(response, 413, "limit_exceeded")
    problem(server.http.post("/v1/erasures", content=b"[" + b"1," * 990, headers=JSON), 422, "invalid_json")


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize("path", EXPLAINING)
def test_depth_and_the_length_of_text_have_limits(server, loans, path):
    def send(**more):
        return server.http.post(path.format(loans), json={"instances": [ROW, ROW | more]})

    assert send(note=nested(61), home="é" * 100_000).status_code == 200
    assert "nested at 'instances[1].note': the limit is 64" in problem(send(note=nested(62)), 422, "invalid_data")
    long = "x" * 100_001
    assert "'instances[1].home' that has 100,001" in problem(send(home=long), 413, "limit_exceeded")
    for more in ({"note": [{"a": long}]}, {long: 1}):
        assert "TREESTILL_MAX_TEXT_CHARACTERS" in problem(send(**more), 413, "limit_exceeded")


def test_forms_have_the_same_limits(server, loans, name):
    page, fields = f"/models/{loans}/trees/1/explain", {"content-type": "application/x-www-form-urlencoded"}

    assert "nested" in problem(server.submit(name, config={"inputs": nested(64)}), 422, "invalid_data")
    crowded = server.submit(name, config={"categorical": [1] * 100_000} | dict.fromkeys(map(str, range(20_000))))
    assert len(problem(crowded, 422, "invalid_config")) < 10_000
    assert "100,001" in problem(server.http.post(page, data={"any": "x" * 100_001}), 413, "limit_exceeded")
    assert "fields" in problem(server.http.post(page, content=b"a&" * 50_000, headers=fields), 413, "limit_exceeded")


def test_a_batch_rejects_a_row_whose_text_is_past_the_limit(server, loans):
    table = samples.loan_table(4).assign(home=["x" * 100_000, "x" * 100_001, "own", "x" * 3_000_000])

    job = server.finish(submit(server, loans, table, calls=0))

    assert job["batch"]["explained"] == 2, job["error"]
    rejections = download(server, job, "jsonl", "rejections")
    assert [rejection["row"] for rejection in rejections] == [3, 5]
    assert "'home' is past the limit of 100,000 characters" in rejections[0]["detail"]
    assert "A cell may have 131,072 characters" in rejections[1]["detail"]


def dumps_of_any_depth(value):
    """Today's record wraps a row once more than a release's did, which is once too often for orjson."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value).encode()


def test_what_a_release_stored_past_the_limits_still_opens(server, treestill, loans, name, tmp_path):
    instance = ROW | {"note": nested(252), "home": "x" * 100_001}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_bodies, "_require_within_limits", lambda *_: None)
        patch.setattr(InstanceReader, "unread_keys", lambda *_: [])  # Earlier releases stored them.
        patch.setattr(records, "orjson", SimpleNamespace(loads=orjson.loads, dumps=dumps_of_any_depth))
        [stored] = server.explain(loans, [instance], prediction_ids=[name])
    path = f"/v1/explanations/{stored['id']}"

    assert server.get(path)["instance"] == instance
    assert server.get(f"{path}/replay")["match"]
    assert server.get("/v1/explanations", prediction_id=name)["items"] == [stored]
    for export in ("jsonl", "csv", "signed"):
        assert stored["id"] in server.http.get(f"/v1/explanations/export?prediction_id={name}&format={export}").text
    for page in ("", "/what-if"):
        assert server.http.get(f"/explanations/{stored['id']}{page}").status_code == 200
    bundle = server.get(f"{path}/bundle")
    assert bundle["explanation"] == stored
    (tmp_path / "bundle.json").write_text(json.dumps(bundle))
    assert treestill("verify", tmp_path / "bundle.json").returncode == 0
    assert treestill("explain", loans, "--prediction-id", name).returncode == 0
    assert "different row" in server.explain(loans, [ROW], prediction_ids=[name])[0]["warnings"][-1]
