"""Which explanation stands for a decision, and what is stored with it."""

import pytest

from tests.support import samples
from tests.support.marks import on_both_databases, on_sqlite
from tests.support.samples import ROW
from treestill_service._transport import ApiError

pytestmark = on_both_databases

OTHER = ROW | {"age": ROW["age"] + 1}


def warned(explanation, words):
    return [warning for warning in explanation["warnings"] if words in warning]


def test_a_second_row_under_one_id_is_warned_of_unless_it_supersedes_the_first(client, loans, retrained, name):
    def explain(*rows, model=loans, **options):
        return client.explain(model, rows, prediction_ids=[name] * len(rows), calls=0, **options)

    first, respelt, second = explain(ROW, ROW | {"age": str(ROW["age"])}, OTHER)
    (third,) = explain(ROW)
    (elsewhere,) = explain(OTHER, model=retrained)
    (corrected,) = explain(OTHER, supersedes=[third["id"]])
    made = [first, respelt, second, third, elsewhere, corrected]
    assert [bool(warned(one, "different row")) for one in made] == [False, False, True, True, False, False]
    assert warned(third, second["id"])
    assert (corrected["supersedes"], list(client.find_explanations(prediction_id=name))) == (third["id"], made)
    assert client.replay(third["id"])["match"]
    for wrong in ([name], [elsewhere["id"]], []):
        with pytest.raises(ApiError, match="supersedes"):
            explain(ROW, supersedes=wrong)


def test_metadata_alias_and_label_are_stored_found_and_erased(server, shared_deployment, client, loans, name):
    client.set_alias(loans, name, 1)
    labels = [{"branch": "<Leeds>", "officer": number} for number in range(30)]
    made = client.explain(loans, samples.loan_rows(30), name, prediction_ids=[name] * 30, metadata=labels, calls=0)
    assert [(one["metadata"], one["alias"]) for one in made] == [(label, name) for label in labels]
    assert "branch: &lt;Leeds&gt;" in server.http.get(f"/explanations/{made[0]['id']}").text
    assert "alias" not in client.explain(loans, [ROW], 1, calls=0)[0]
    for label in ("default", "repaid"):
        wanted = [one for one in made if one["black_box"]["label"] == label]
        assert list(client.find_explanations(prediction_id=name, label=label)) == wanted != []
    with pytest.raises(ApiError, match="bytes"):
        client.explain(loans, [ROW], metadata=[{"essay": "x" * 20_000}])

    server.post("/v1/erasures", prediction_id=name, reason="Asked")
    assert shared_deployment.query(f"SELECT id FROM explanation_labels WHERE id = '{made[0]['id']}'") == []
    server.http.delete(f"/v1/models/{loans}/aliases/{name}")


@on_sqlite
def test_extra_keys_are_never_stored(server, client, loans):
    row = {name.upper(): value for name, value in ROW.items()}
    sent = [row | {"ssn": "078-05-1120"}]
    by_kserve = server.post(f"/v1/models/{loans}:explain", instances=sent, calls=0)["explanations"]
    for made in [*client.explain(loans, sent, black_box=False), *by_kserve]:
        assert made["instance"] == row and warned(made, "'ssn', so it was not stored")
        assert "078-05" not in str(client.bundle(made["id"]))
        assert client.replay(made["id"])["match"]


@on_sqlite
def test_the_command_can_supersede(client, treestill, loans, name):
    (first,) = client.explain(loans, [ROW], prediction_ids=[name], black_box=False)
    pairs = [f"{feature}={value}" for feature, value in OTHER.items()]
    treestill("explain", loans, *pairs, "--prediction-id", name, "--supersedes", first["id"], "--calls", 0)
    assert [made["supersedes"] for made in client.find_explanations(prediction_id=name)] == [None, first["id"]]
