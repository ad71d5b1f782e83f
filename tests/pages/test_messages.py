"""An error as a page words it: with choices in place of JSON, and no request to make."""

import ast
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from starlette.datastructures import QueryParams

import treestill
import treestill_service
from tests.pages.reading import words
from treestill import TreestillError
from treestill._blackbox import mapping, meaning
from treestill._blackbox.evidence import Evidence
from treestill._blackbox.scores import check_scores
from treestill._tables.files import not_text
from treestill_service._platform.web.hints import chosen_config, hint_of
from treestill_service._platform.web.messages import for_people

REQUEST = re.compile(r"\b(GET|PUT|POST|PATCH|DELETE) |curl|/v1/\w")


def spelt(node):
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    return "".join(str(part.value) if isinstance(part, ast.Constant) else "a.b" for part in parts)


def sentences_in(package):
    """Every text of the source that is no docstring, and ends as a sentence does."""
    for path in Path(package.__file__).parent.rglob("*.py"):
        nodes = (
            []
            if {"_cli", "routes", "pages", "web"} & {*path.parts, path.stem}
            else list(ast.walk(ast.parse(path.read_text())))
        )
        skipped = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        skipped |= {id(part) for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
        texts = (node for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr) and id(node) not in skipped)
        yield from (text for text in map(spelt, texts) if text.endswith("."))


def test_no_message_in_the_source_reaches_a_page_with_a_request_in_it():
    messages = [text for package in (treestill, treestill_service) for text in sentences_in(package)]
    assert sum(bool(REQUEST.search(text)) for text in messages) > 10
    assert [text for text in messages if REQUEST.search(for_people(text))] == []
    assert [
        text for text in messages if not REQUEST.search(text) and "'" not in text and for_people(text) != text
    ] == []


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
    hint = hint_of(str(mapping._ask({"z": 2, "a": 1}, ["id", "it's", "b", "c"], {"z": ["it's", "COLUMN"], "a": ["c"]})))
    (choice,) = hint.choices
    assert hint.offered == ["id", "it's", "b", "c"]
    assert list(choice.lists.values()) == [["it's", ""], ["c"]]
    assert hint.message.endswith("Say which ones, in the order of training: see below.")
    query = QueryParams([("choice", choice.as_json), ("list-0", "c"), ("list-0", "b"), ("list-1", "id")])
    assert chosen_config(query) == {"inputs": {"z": ["c", "b"], "a": ["id"]}}


def test_each_proposed_config_is_a_choice_and_a_quoted_one_is_not():
    hint = hint_of(f"""The column '{{"cutoff": 0.5}}' is not UTF-8. {not_text(None, "no")}""")
    assert [choice.config for choice in hint.choices] == [{"encoding": "cp1252"}, {"encoding": "utf-16"}]
    


def hint_for(act, *arguments):
    """The hints read the words of errors, so the errors here are the real ones."""
    with pytest.raises(TreestillError) as caught:
        act(*arguments)
    return hint_of(str(caught.value))


def test_a_choice_takes_in_the_words_around_its_config():
    outputs = hint_of(str(meaning._ask(Evidence({"y": np.array([[1.5, -2.0], [3.0, 4.0]])}), None)))
    offered = [choice.words for choice in outputs.choices]
    assert offered[-2:] == [f"Explain 'y[{n}]' as regression values" for n in (0, 1)]
    assert "Explain 'y' as class logits" in offered and outputs.message.endswith("Choose one: see below.")

    table = SimpleNamespace(extra={"risk": np.array([45.0])}, infinite=None, row_numbers=[2])
    (choice,) = hint_for(check_scores, table, ["risk"], "positive_probability").choices
    assert chosen_config(QueryParams({"choice": choice.as_json})) == {"reading": "values", "classes": None}


def test_every_question_about_columns_offers_them_unless_it_lists_only_some():
    assert hint_for(mapping._refuse_collisions, ["a_b", "a_b1"], ["a b", "a-b"]).offered == ["a b", "a-b"]
    (of_unknown_width,) = hint_of(str(mapping._ask({"X": None}, ["a", "b", "c"], {}))).choices
    assert of_unknown_width.lists == {"The columns that feed 'X'": ["", "", ""]}

    def absent(columns):
        return hint_of(str(mapping._absent(["income"], SimpleNamespace(names=columns), mapping.Mapping({}))))

    assert absent(["age", "pay"]).offered == ["age", "pay"]
    assert absent(["age", "outcome"]).choices[0].lists == {"The column that feeds 'income'": [""]}
    assert absent([f"x{number}" for number in range(40)]).offered == []


@pytest.mark.parametrize("choice", ["[]", "{", '{"inputs": 1}'])
def test_a_choice_that_was_not_offered_is_refused(reader, choice):
    words(reader.get("/upload", params={"choice": choice}), 422)
