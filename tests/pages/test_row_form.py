"""The form stores the row that was meant, once, or asks."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.pages.reading import EXPLAIN, fields, values_of, words
from tests.support import samples
from tests.support.marks import on_both_databases
from treestill._tables.by_hand import Doubt, read_typed
from treestill._tables.column import Column

INCOME, RATIO, RATE = (12900, 246500), (0, 1.5), (0, 100)


def stored(server, prediction_id):
    return server.get("/v1/explanations", prediction_id=prediction_id)["items"]


@pytest.mark.parametrize(
    ("seen", "text", "expected"),
    [
        (INCOME, "none", ["0", ""]),
        (INCOME, " N/A ", ["0", ""]),
        (INCOME, "-", ["0", ""]),
        (INCOME, "120.000", ["120000", "120"]),
        ([0.0, 200_000.0], "250.000", ["250", "250000"]),
        (INCOME, "41,000", ["41000", "41"]),
        (INCOME, "$41,000", ["41000"]),
        (INCOME, "41.000 €", ["41000"]),
        (INCOME, "41k", []),
        (INCOME, "1e999", []),
        (RATIO, "45%", ["0.45"]),
        (RATIO, "57,3 %", ["0.573"]),
        (RATIO, "1,250", ["1.25", "1250"]),
        (RATE, "45%", ["0.45", "45"]),
        (INCOME, "41 000", 41000),
        (INCOME, "1,200.50", 1200.5),
        (INCOME, " ", None),
        (RATIO, "1.250", 1.25),
        (RATIO, "0,45", 0.45),
    ],
)
def test_a_number_is_read_only_when_it_has_one_meaning(seen, text, expected):
    read = read_typed(Column(name="x", type="float"), {"name": "x", "kind": "numeric", "range": seen}, text)
    assert ([*read.meanings] if isinstance(read, Doubt) else read) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Rent", ["rent", "Rent"]),
        ("rent ", ["rent", "rent "]),
        ("n/a", ["", "n/a"]),
        ("yurt", ["yurt"]),
        ("none", "none"),
    ],
)
def test_a_level_that_was_never_seen_is_asked_about(text, expected):
    feature = {"name": "x", "kind": "categorical", "levels": ["none", "own", "rent"]}
    read = read_typed(Column(name="x", type="text"), feature, text)
    assert ([*read.meanings] if isinstance(read, Doubt) else read) == expected


def test_an_input_that_cannot_be_missing_must_be_filled_in():
    column = Column(name="x", type="integer", accepts_missing=False)
    assert "Fill it in" in read_typed(column, {"name": "x", "kind": "numeric"}, "").words


@on_both_databases
def test_every_doubt_is_raised_at_once_and_nothing_is_stored_until_each_is_answered(server, reader, loans, name):
    typed = fields(age="none", income="41,000", debt="45%", home="Rent") | {"prediction_id": name}
    asked = reader.post(EXPLAIN, data=typed)
    assert "4 fields need an answer" in words(asked, 422) and "Did you mean 'rent'?" in words(asked, 422)
    assert asked.text.count('aria-invalid="true"') == 4
    assert (values_of(asked, "feature-1"), stored(server, name)) == (["41,000"], [])

    for key, choice in {"feature-0": 1, "feature-1": 1, "feature-2": 0, "feature-3": 0}.items():
        typed |= {f"asked-{key}": values_of(asked, f"asked-{key}")[0]}
        typed |= {f"answer-{key}": values_of(asked, f"answer-{key}")[choice]}
    # A field that is typed again outranks the answer to its old question.
    assert "'age' is missing" in words(reader.post(EXPLAIN, data=typed | {"feature-1": "43"}))
    assert [one["instance"] for one in stored(server, name)] == [
        {"age": None, "income": 43, "debt": 0.45, "home": "rent"}
    ]


def test_pasted_json_fills_in_the_form_and_stores_nothing(server, reader, loans):
    assert "<textarea" not in reader.get(EXPLAIN).text
    assert "feature-0" not in reader.get(EXPLAIN, params={"paste": "true"}).text
    row = samples.ROW | {"age": "none", "income": 152.125, "debt": None, "home": "Rent", "ssn": "078-05-1120"}
    filled = reader.post(EXPLAIN, data={"row": json.dumps(row)})
    assert filled.url.path == EXPLAIN and "078-05" not in filled.text
    assert "does not read 'ssn'" in words(filled) and "2 fields need an answer" in words(filled)
    assert [values_of(filled, f"feature-{index}") for index in range(3)] == [["none"], ["152.125"], [""]]
    for pasted, fault in [
        ("{", "not valid JSON"),
        ('{"age": 3}', "lacks 'income', 'debt', 'home'"),
        ("7", "one object"),
    ]:
        assert fault in words(reader.post(EXPLAIN, data={"row": pasted}), 422)


def test_a_new_level_is_stored_once_it_is_confirmed(reader, loans):
    confirmed = {"asked-feature-3": '"boat"', "answer-feature-3": '"boat"'}
    decision = reader.post(EXPLAIN, data=fields(home="boat") | confirmed)
    assert "unseen level 'boat'" in words(decision)
    again = reader.get(EXPLAIN, params={"from": decision.url.path.rpartition("/")[2]})
    assert "boat (unseen)" in words(again) and "aria-invalid" not in again.text


@on_both_databases
def test_a_form_that_is_sent_twice_makes_one_record(server, reader, loans, name):
    def send(token):
        return reader.post(EXPLAIN, data=fields() | {"prediction_id": name, "token": token}, follow_redirects=False)

    (token,) = values_of(reader.get(EXPLAIN), "token")
    with ThreadPoolExecutor(3) as threads:
        assert len({reply.headers["location"] for reply in threads.map(send, [token] * 3)}) == 1
    assert len(stored(server, name)) == 1
    send(values_of(reader.get(EXPLAIN), "token")[0])
    assert len(stored(server, name)) == 2


@on_both_databases
def test_other_values_under_an_id_in_use_are_stored_only_as_a_real_decision(server, reader, loans, name):
    (first,) = server.explain(loans, [samples.ROW], prediction_ids=[name])
    typed = fields(debt=0.1) | {"prediction_id": name, "token": name}
    asked = reader.post(EXPLAIN, data=typed)
    assert "already has a decision" in words(asked, 422) and f"/explanations/{first['id']}/what-if" in asked.text
    assert len(stored(server, name)) == 1
    for _ in range(2):
        reader.post(EXPLAIN, data=typed | {"reuse": values_of(asked, "reuse")[0]})
    assert [one["supersedes"] for one in stored(server, name)] == [None, first["id"]]
    assert "at most 256" in words(reader.post(EXPLAIN, data=fields() | {"prediction_id": "x" * 257}), 422)


@on_both_databases
def test_a_far_number_is_asked_about_and_a_correction_supersedes_every_copy_for_good(server, reader, loans, name):
    first, second = (server.explain(loans, [samples.ROW], prediction_ids=[name])[0]["id"] for _ in range(2))
    (third,) = server.explain(loans, [samples.ROW], prediction_ids=[name])
    path = f"{EXPLAIN}?correct={second}"
    assert f'value="{name}"' in reader.get(path).text and path in reader.get(path).text
    assert "far outside" in words(reader.post(path, data=fields(age=6300) | {"prediction_id": name}), 422)
    reader.post(path, data=fields(age=63) | {"prediction_id": f"{name}-again"})
    (correction,) = stored(server, f"{name}-again")
    assert correction["supersedes"] == second
    server.post("/v1/erasures", prediction_id=f"{name}-again", reason="Asked")
    (afterwards,) = server.explain(loans, [samples.ROW], prediction_ids=[name])
    pages = [reader.get(f"/explanations/{one}").text for one in (first, second, third["id"], afterwards["id"])]
    assert ["Superseded" in text for text in pages] == [True, True, True, False]
    assert "Its tombstone is" in words(reader.get(f"/explanations/{correction['id']}"), 410)
