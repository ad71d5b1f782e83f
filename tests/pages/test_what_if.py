"""Trying other values: beside the decision, and never as one."""

import json
import math

import pandas as pd

from tests.pages.reading import fields, values_of, words
from tests.platform.runaway_models import looping_model
from tests.support import samples
from tests.support.marks import on_both_databases

RECORDS = "SELECT (SELECT count(*) FROM explanations), (SELECT count(*) FROM journal WHERE kind = 'explanation')"


@on_both_databases
def test_a_what_if_is_shown_beside_the_decision_and_leaves_no_record(server, reader, shared_deployment, loans, name):
    (decision,) = server.explain(loans, [samples.ROW], prediction_ids=[name])
    path, records = f"/explanations/{decision['id']}/what-if", shared_deployment.query(RECORDS)
    tried = reader.post(path, data=fields(income=118))
    before, after = (1 / (1 + math.exp(-samples.loan_score(samples.ROW | {"income": x}))) for x in (52.5, 118))
    text = words(tried)
    assert f"income 52.5 118 Black box default P(default) = {before:.1%} repaid P(default) = {after:.1%}" in text
    assert "Not a decision" in text and name in tried.text
    assert (tried.text.count("<mark>"), tried.text.count("field changed")) == (1, 1)
    assert "Type 0.45" in words(reader.post(path, data=fields(debt="45%")), 422)

    found = reader.post(path, data=fields() | {"search": "", "target": "0", "free-2": "on"})
    assert "Change debt from 0.4 to" in words(found)
    taken = words(reader.post(path, data=fields(age="any") | {"offer": values_of(found, "offer")[0]}))
    assert "Changed from 0.4." in taken and f"Black box default P(default) = {before:.1%} repaid" in taken
    kept = reader.post(path, data=fields(age=40) | {"searched": values_of(found, "searched")[0]})
    assert values_of(kept, "offer") == values_of(found, "offer")
    met = words(reader.post(path, data=fields(income=118) | {"search": "", "target": "0", "free-2": "on"}))
    assert "nothing need change" in met and "No change was found" not in met
    assert "Tick at least one" in words(reader.post(path, data=fields() | {"search": ""}), 422)
    assert shared_deployment.query(RECORDS) == records


def test_a_decisions_own_counterfactuals_are_offered_at_once(server, reader, loans):
    wish = {"target": "repaid", "mutable": {"income": {}}}
    (decision,) = server.explain(loans, [samples.ROW], counterfactuals=wish)
    assert "Change income from 52.5 to" in words(reader.get(f"/explanations/{decision['id']}/what-if"))


def test_a_regressor_takes_a_bound_and_a_model_that_hangs_is_not_spoken_for(server, reader, shared_deployment, name):
    server.distil(name, looping_model(1000))
    (decision,) = server.explain(name, [samples.ROW])
    path, wish = f"/explanations/{decision['id']}/what-if", {"search": "", "side": "max", "free-1": "on"}
    assert "Change income from 52.5 to" in words(reader.post(path, data=fields() | wish | {"bound": "0"}))
    assert "Type 1000 or 1." in words(reader.post(path, data=fields() | wish | {"bound": "1,000"}), 422)

    impatient, trap = shared_deployment.host(workers=0, model_seconds=0.5), fields(debt="1e6")
    trap["sure-feature-2"] = '"1e6"'  # It is far out of range.
    for address, form in ((path, trap | wish | {"bound": "0"}), (f"/models/{name}/trees/1/explain", trap)):
        refused = reader.post(impatient.url + address, data=form)
        assert "time limit" in words(refused, 503) and 'value="1e6"' in refused.text
    impatient.kill()
    assert [one["id"] for one in server.get(f"/v1/models/{name}/explanations")["items"]] == [decision["id"]]

    (unasked,) = server.explain(name, [samples.ROW], black_box=False)
    page = words(reader.get(f"/explanations/{unasked['id']}"))
    assert "Black box n/a" in page and "tree agrees" not in page
    assert "(no id) No answer" in words(reader.get("/explanations", params={"model": name}))


def test_without_a_model_file_the_tree_answers_alone_and_says_so(server, reader, name):
    table = pd.DataFrame(rows := samples.loan_rows(200)).assign(risk=[samples.loan_score(row) for row in rows])
    config = {"score_columns": ["risk"], "algorithm": "cart", "max_leaves": 2, "stability_runs": 0}
    files = {"data": table.to_csv(index=False).encode()}
    server.finish(
        server.http.post(f"/v1/models/{name}/distillations", files=files, data={"config": json.dumps(config)})
    )
    (decision,) = server.explain(name, [samples.ROW], production_scores=[9.0])
    assert "9 (as production gave it)" in words(reader.get("/explanations", params={"model": name}))
    assert "This version has no model file" in words(reader.get(f"/explanations/{decision['id']}"))
    tried = words(reader.post(f"/explanations/{decision['id']}/what-if", data=fields(income=118)))
    assert "Production 9 Not asked" in tried and "Tree only" in tried and "cannot look for changes" in tried
    form = f"/models/{name}/trees/1/explain"
    assert "Black box n/a There is no model file" in words(reader.post(form, data=fields()))
    assert "Output “risk” : '1,500' can be read" in words(reader.post(form, data=fields() | {"score-0": "1,500"}), 422)
    assert "The black box gave 7.5" in words(reader.post(form, data=fields() | {"score-0": "7.5"}))


def test_only_the_decisions_own_misspelling_may_stand_in_a_what_if(server, reader, loans):
    row = samples.ROW | {"home": "Rent"}
    (decision,) = server.explain(loans, [row], production_scores=[1 / (1 + math.exp(-samples.loan_score(row)))])
    for home, status in (("Rent", 200), ("OWN", 422)):
        confirmed = fields(income=118, home=home) | {"sure-feature-3": json.dumps(home)}
        assert reader.post(f"/explanations/{decision['id']}/what-if", data=confirmed).status_code == status
