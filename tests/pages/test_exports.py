"""A version's other forms, over HTTP. tests/render checks what is in them."""

import csv
import io
from xml.etree import ElementTree

import numpy as np
import onnxruntime

from tests.pages.odd_model import odd_csv, odd_model
from tests.support import samples
from tests.support.api import problem
from treestill import Tree

VERSION = "/v1/models/loans/trees/1"


def test_rules_come_as_json_text_and_csv(server, loans):
    rules = Tree.from_dict(server.get(VERSION)["tree"]).rules()
    assert server.get(f"{VERSION}/rules") == {"items": rules, "next": None}
    for form, media_type in [("text", "text/plain"), ("csv", "text/csv")]:
        named = server.http.get(f"{VERSION}/rules", params={"format": form}, headers={"Accept": "application/json"})
        negotiated = server.http.get(f"{VERSION}/rules", headers={"Accept": f"image/png, {media_type};q=0.9"})
        assert named.headers["content-type"] == f"{media_type}; charset=utf-8"
        assert named.content == negotiated.content
    assert [row["rule"] for row in csv.DictReader(io.StringIO(named.text))] == [rule["rule"] for rule in rules]
    problem(server.http.get(f"{VERSION}/rules", params={"format": "xml"}), 422, "invalid_request")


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


def test_odd_names_survive_every_form(server, loans, name):
    server.distil(name, odd_model(), odd_csv())
    version = f"/v1/models/{name}/trees/1"
    table = server.http.get(f"{version}/rules?format=csv").content
    assert table.startswith(b"\xef\xbb\xbf") and "größer" in table.decode("utf-8-sig")
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(table.decode("utf-8-sig"))) for cell in row)
    assert "<b>x</b>" in "".join(ElementTree.fromstring(server.http.get(f"{version}/tree.svg").content).itertext())

    report = server.http.get(f"{version}/report.html")
    assert report.headers["content-security-policy"].startswith("default-src 'none'")
    assert f"{name}, version 1" in report.text and "<script" not in report.text and "<b>" not in report.text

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
