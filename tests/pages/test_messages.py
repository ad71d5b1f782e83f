"""An error as a page words it: with choices in place of JSON, and no request to make."""

import json
import re
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import pytest
from starlette.datastructures import QueryParams

from tests.pages.configs import BARE
from tests.pages.reading import words
from tests.support import samples
from treestill import LimitError, TreestillError
from treestill._blackbox import mapping, meaning
from treestill._blackbox.evidence import Evidence
from treestill._blackbox.scores import check_scores
from treestill._tables.files import not_text
from treestill_service._platform.jobs.shapes import JobError
from treestill_service._platform.problems import problem_of
from treestill_service._platform.web.hints import chosen_config, hint_of

REQUEST = re.compile(r"\b(GET|PUT|POST|PATCH|DELETE) |curl|/v1/\w")


def hint_to(error):
    problem = problem_of(error)
    return hint_of(JobError(code=problem.code, detail=problem.detail, **problem.extra))


def test_an_error_that_an_earlier_release_stored_is_shown_whole():
    detail = 'The workbook has tables on two sheets. Set the config {"sheet": "a"}'
    hint = hint_of(JobError(code="needs_hint", detail=detail))
    assert (hint.message, hint.choices) == (detail, [])


def test_a_limit_is_named_as_its_reader_would_raise_it():
    error = LimitError("Column 'the limit table_bytes' is long. Cut it", limit="table_rows")
    assert str(error).endswith("or raise the limit table_rows.")
    assert (
        problem_of(error).detail == "Column 'the limit table_bytes' is long. Cut it, or raise TREESTILL_MAX_TABLE_ROWS."
    )


def test_an_error_page_keeps_the_cause_and_links_to_the_list(reader, loans):
    causes = {
        "/models/nobody": ("once its first distillation has succeeded.", "/"),
        "/models/loans/trees/9": ("has no version 9.", "/models/loans"),
        "/models/loans/trees/none/explain-file": ("Use a version number or 'latest'.", "/models/loans"),
        "/v1/models/loans/trees/9/report.html": ("has no version 9.", "/models/loans"),
        "/explanations/nothing": ("There is no explanation", "/explanations"),
        "/jobs/nothing": ("There is no job", "/jobs"),
        "/jobs/nothing/cancel": ("cannot be opened in that way", "/"),
        "/nothing": ("no page at this address", "/"),
    }
    for path, (cause, link) in causes.items():
        response = reader.get(path, headers={"Sec-Fetch-Dest": "document"})
        text = words(response, response.status_code)
        assert response.is_client_error and cause in text and not REQUEST.search(text), text
        assert f'<p><a href="{link}">' in response.text
    assert "GET /v1/jobs" in reader.get("/v1/jobs/nothing").json()["detail"]


def test_unnamed_columns_are_chosen_from_those_that_the_table_offers():
    hint = hint_to(mapping._ask({"z": 2, "a": 1}, ["id", "it's", "b", "c"], {"z": ["it's", "COLUMN"], "a": ["c"]}))
    (choice,) = hint.choices
    assert hint.offered == ["id", "it's", "b", "c"]
    assert list(choice.lists.values()) == [["it's", ""], ["c"]]
    assert hint.message.endswith("Say which ones, in the order of training.")
    query = QueryParams([("choice", choice.as_json), ("list-0", "c"), ("list-0", "b"), ("list-1", "id")])
    assert chosen_config(query) == {"inputs": {"z": ["c", "b"], "a": ["id"]}}


def test_each_proposed_config_is_a_choice_and_a_quoted_one_is_not():
    hint = hint_to(not_text(None, 'it has {"cutoff": 0.5}'))
    assert [choice.config for choice in hint.choices] == [{"encoding": "cp1252"}, {"encoding": "utf-16"}]


def hint_for(act, *arguments):
    with pytest.raises(TreestillError) as caught:
        act(*arguments)
    return hint_to(caught.value)


def test_each_column_of_an_output_is_a_choice_and_values_have_no_classes():
    outputs = hint_to(meaning._ask(Evidence({"y": np.array([[1.5, -2.0], [3.0, 4.0]])}), None))
    offered = [choice.words for choice in outputs.choices]
    assert offered[-2:] == [f"Explain 'y[{n}]' as regression values" for n in (0, 1)]
    assert "Explain 'y' as class logits" in offered and "{" not in outputs.message

    table = SimpleNamespace(extra={"risk": np.array([45.0])}, infinite=None, row_numbers=[2])
    (choice,) = hint_for(check_scores, table, ["risk"], "positive_probability").choices
    assert chosen_config(QueryParams({"choice": choice.as_json})) == {"reading": "values", "classes": None}


def test_every_question_about_columns_offers_them_unless_they_are_very_many():
    assert hint_for(mapping._refuse_collisions, ["a_b", "a_b1"], ["a b", "a-b"]).offered == ["a b", "a-b"]
    (of_unknown_width,) = hint_to(mapping._ask({"X": None}, ["a", "b", "c"], {})).choices
    assert of_unknown_width.lists == {"The columns that feed 'X'": ["", "", ""]}

    def absent(columns):
        return hint_to(mapping._absent(["income"], SimpleNamespace(names=columns), mapping.Mapping({})))

    assert absent(["age", "pay"]).offered == ["age", "pay"]
    assert absent(["age", "outcome"]).choices[0].lists == {"The column that feeds 'income'": [""]}
    assert absent([f"x{number}" for number in range(140)]).offered == []


@pytest.mark.parametrize("choice", ["[]", "{", '{"inputs": 1}'])
def test_a_choice_that_was_not_offered_is_refused(reader, choice):
    words(reader.get("/upload", params={"choice": choice}), 422)


def test_the_common_settings_have_fields_and_only_the_rest_is_json(reader):
    config = {"cutoff": 0.1, "classes": ["a", "b"], "target": "bad", "group_by": ["x, y"], "holdout": 0.3}
    form = reader.get("/upload", params={"config": json.dumps(config)})
    filled = dict(re.findall(r'name="(\w+)"[^<>]* value="([^"]*)"', form.text))
    assert [filled[key] for key in ("cutoff", "classes", "target", "group_by")] == ["0.1", "a, b", "bad", ""]
    assert '{"group_by": ["x, y"], "holdout": 0.3}' in words(form)


def test_a_versions_guess_is_settled_without_json(server, page, name):
    table = samples.loan_table().assign(risk=lambda rows: rows.debt * rows.age / 80).to_csv(index=False).encode()

    def upload(number):
        page.locator("[name=data]").set_input_files({"name": "rows", "mimeType": "text/csv", "buffer": table})
        page.get_by_role("button", name="Upload and distil").click()
        page.wait_for_url(f"**/models/{name}/trees/{number}")

    page.goto(f"{server.url}/upload?{urlencode({'name': name, 'config': json.dumps(BARE)})}")
    page.get_by_label("Score columns").fill("risk")
    page.get_by_label("Groups").fill("region")
    upload(1)
    guess = page.locator("details", has=page.get_by_text("Use these classes"))
    guess.locator("summary").click()
    assert "{" not in guess.inner_text() and page.get_by_text("Settle a guess").count() == 2
    for place, label in enumerate(("repaid", "default")):
        guess.get_by_role("textbox").nth(place).fill(label)
    guess.get_by_role("button").click()
    page.get_by_label("Cutoff").fill(".2")
    upload(2)
    config = server.get(f"/v1/models/{name}/trees/2")["config"]
    assert [config[key] for key in ("classes", "cutoff", "group_by")] == [["repaid", "default"], 0.2, ["region"]]
