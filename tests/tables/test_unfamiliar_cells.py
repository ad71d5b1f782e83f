"""Misspelt levels, and columns that are far unlike the reference's."""

import numpy as np
import pytest

from treestill._tables.census import Census
from treestill._tables.column import Column
from treestill._tables.misspellings import Spellcheck

COLUMNS = [Column(name="x", type="float"), Column(name="home", type="text", known_levels=["rent", "own", "A", "07"])]
FEATURES = [
    {"name": "x", "kind": "numeric", "range": [0, 5000], "typical": 50, "has_missing": False},
    {"name": "home", "kind": "categorical", "levels": ["rent", "Own", "None", "part owned"], "has_missing": True},
]


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        *((cell, "rent") for cell in ("Rent", "RENT", "rent  ", "\u00a0rent")),
        *((cell, None) for cell in ("NULL", " n/a", "nan", "?")),
        ("Part  Owned", "part owned"),
        ("OWN", "own"),
        ("7", "07"),
    ],
)
def test_a_misspelling_is_found(cell, meant):
    assert Spellcheck(COLUMNS, FEATURES).of_row({"x": 1, "home": cell}) == [("home", cell, meant)]


@pytest.mark.parametrize("cell", ["rent", "own", "Own", "None", "boat", "A+", "rented", "70", None])
def test_a_level_of_the_model_or_the_reference_or_a_new_one_is_none(cell):
    assert Spellcheck(COLUMNS, FEATURES).of_row({"x": 1, "home": cell}) == []


def excesses(numbers, homes=None, shares=None, matches=None):
    census = Census(COLUMNS, FEATURES)
    columns = {"x": np.array(numbers, dtype=float), "home": np.array(homes or ["rent"] * len(numbers), dtype=object)}
    census.add(columns, matches and (lambda: matches))
    return [(found.column, found.oddity) for found in census.excesses(lambda: shares)]


@pytest.mark.parametrize(
    ("numbers", "oddity"),
    [
        ([None] * 3, "missing"),
        ([None] * 400 + [50] * 600, "missing"),
        ([0] * 90 + [9000] * 10, "out_of_range"),
        ([0.5] * 30, "tiny"),
        ([4000] * 30, "huge"),
        ([None], None),
        ([None] * 3 + [50] * 7, None),
        ([None] * 150 + [6000] * 100 + [50] * 750, None),
        ([0] * 100, None),
    ],
)
def test_a_broken_column_is_told_from_drift_and_from_chance(numbers, oddity):
    assert excesses(numbers) == ([("x", oddity)] if oddity else [])


def test_a_column_is_judged_against_the_references_own_share():
    shares = {("home", "missing"): 0.85}
    assert excesses([50] * 1000, [None] * 900 + ["rent"] * 100, shares) == []
    assert excesses([50] * 1000, [None] * 1000, shares) == [("home", "missing")]
    assert excesses([50] * 1000, [None] * 900 + ["rent"] * 100) == []
    assert excesses([50] * 50, ["R"] * 50) == [("home", "unseen")]


def test_scores_confirm_a_column_only_if_nearly_all_match():
    assert excesses([None] * 100, matches=[True] * 100) == []
    assert excesses([None] * 100, matches=(np.arange(100) < 85).tolist()) == [("x", "missing")]
    assert excesses([None] * 100, matches=[True] + [None] * 99) == [("x", "missing")]
