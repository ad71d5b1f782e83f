"""A version's other forms, over HTTP. tests/render checks what is in them."""

import csv
import html
import io
import json
from xml.etree import ElementTree

import numpy as np
import onnxruntime

from tests.pages.configs import crude
from tests.support import samples
from tests.support.api import problem
from treestill import Tree

VERSION = "/v1/models/loans/trees/1"


def test_rules_come_as_json_text_and_csv(server, loans):
    rules = Tree.from_dict(server.get(VERSION)["tree"]).rules()
    listed = server.get(f"{VERSION}/rules")
    assert [{key: item[key] for key in rules[0]} for item in listed["items"]] == rules and listed["next"] is None
    for form, media_type in [("text", "text/plain"), ("csv", "text/csv")]:
        named = server.http.get(f"{VERSION}/rules", params={"format": form}, headers={"Accept": "application/json"})
        negotiated = server.http.get(f"{VERSION}/rules", headers={"Accept": f"image/png, {media_type};q=0.9"})
        assert named.headers["content-type"] == f"{media_type}; charset=utf-8"
        assert named.content == negotiated.content
    assert [row["rule"] for row in csv.DictReader(io.StringIO(named.text))] == [rule["rule"] for rule in rules]
    problem(server.http.get(f"{VERSION}/rules", params={"format": "xml"}), 422, "invalid_request")


def test_every_export_names_its_version_and_marks_weak_leaves(server, name):
    server.distil(name, config=crude(3))
    path = f"/v1/models/{name}/trees/latest"
    stamp = {"model": name, "version": "1", "tree_sha256": server.get(path)["sha256"]}
    weak = {leaf["leaf"]: leaf["weak_reason"] for leaf in server.get(f"{path}/fidelity")["leaves"] if leaf["weak"]}
    assert weak

    listed = server.get(f"{path}/rules")
    assert {key: str(listed[key]) for key in stamp} == stamp
    assert {rule["leaf"]: rule["weak_reason"] for rule in listed["items"] if rule["weak"]} == weak
    rows = list(csv.DictReader(io.StringIO(server.http.get(f"{path}/rules?format=csv").content.decode("utf-8-sig"))))
    assert list(rows[0])[-6:] == ["link", "weak", "weak_reason", *stamp]
    assert all(row.items() >= stamp.items() for row in rows)
    assert {int(row["leaf"]): row["weak_reason"] for row in rows if row["weak"] == "true"} == weak
    metadata = onnxruntime.InferenceSession(server.http.get(f"{path}/surrogate.onnx").content).get_modelmeta()
    assert metadata.custom_metadata_map.items() >= stamp.items()
    assert json.loads(metadata.custom_metadata_map["weak_leaves"]) == list(weak)
    picture = "".join(ElementTree.fromstring(server.http.get(f"{path}/tree.svg").content).itertext())
    for text in (picture, *(server.http.get(f"{path}/{form}").text for form in ("rules?format=text", "report.html"))):
        assert f"{name}, version 1" in text and stamp["tree_sha256"] in text
        assert all(reason in html.unescape(text) for reason in weak.values())


def test_the_picture_highlights_a_leaf_or_a_stored_row(server, loans):
    def marked(**query):
        response = server.http.get(f"{VERSION}/tree.svg", params=query)
        assert response.headers["content-type"] == "image/svg+xml"
        assert response.headers["content-security-policy"] == "default-src 'none'"
        groups = ElementTree.fromstring(response.content).iterfind(".//*[@data-leaf][@data-on-path]")
        return [int(group.get("data-leaf")) for group in groups]

    (explanation,) = server.explain(loans, [samples.ROW])
    assert marked() == []
    assert marked(leaf=explanation["leaf"]) == marked(explanation=explanation["id"]) == [explanation["leaf"]]
    assert "no leaf 0" in problem(server.http.get(f"{VERSION}/tree.svg?leaf=0"), 422, "invalid_data")


def test_odd_names_survive_every_form(server, loans, odd):
    version = f"/v1/models/{odd}/trees/1"
    table = server.http.get(f"{version}/rules?format=csv").content
    assert table.startswith(b"\xef\xbb\xbf") and "größer" in table.decode("utf-8-sig")
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(table.decode("utf-8-sig"))) for cell in row)
    assert "<b>x</b>" in "".join(ElementTree.fromstring(server.http.get(f"{version}/tree.svg").content).itertext())

    report = server.http.get(f"{version}/report.html")
    assert report.headers["content-security-policy"].startswith("default-src 'none'")
    assert f"{odd}, version 1" in report.text and "<script" not in report.text and "<b>" not in report.text

    (of_another_model,) = server.explain(loans, [samples.ROW])
    response = server.http.get(f"{version}/tree.svg", params={"explanation": of_another_model["id"]})
    assert "version 1 of 'loans'" in problem(response, 422, "invalid_request")


def test_the_onnx_export_matches_predictions(server, loans):
    rows = [*samples.loan_rows(50), samples.ROW | {"income": None, "home": "boat"}]
    expected = server.post(f"{VERSION}/predictions", instances=rows)
    session = onnxruntime.InferenceSession(server.http.get(f"{VERSION}/surrogate.onnx").content)
    inputs = {key: np.array([[row[key]] for row in rows], object if key == "home" else float) for key in samples.ROW}
    outputs, leaves = session.run(None, inputs)
    np.testing.assert_allclose(outputs, expected["outputs"], atol=1e-9)
    assert leaves.tolist() == expected["leaves"]
