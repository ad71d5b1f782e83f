"""The selection's bookkeeping, against least squares done from scratch."""

from dataclasses import replace

import numpy as np
import pytest

from treestill._base.config import Config
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import term_values
from treestill._fit.leaves.sparse.candidates import Candidates
from treestill._fit.scorecard.leaf import select_terms
from treestill._tables.schema import Schema, describe_features
from treestill._tree.encoding import encode


def problem(seed, rows=400):
    random = np.random.default_rng(seed)
    columns = {
        "a": random.normal(size=rows),
        "b": np.where(random.random(rows) < 0.2, np.nan, random.integers(5, size=rows)),
        "c": random.choice(np.array([*"pqrstu", None], dtype=object), rows),
    }
    signal = (
        np.sin(2 * columns["a"]) + np.nan_to_num(columns["b"], nan=7) ** 2 / 20 + np.isin(columns["c"], list("prs"))
    )
    target = np.column_stack([signal, columns["a"] ** 2])[:, : 1 + seed % 2] + 0.1 * random.normal(size=(rows, 1))
    schema = Schema(describe_features(columns)[0], "multi_output", None, ["y", "z"])
    return Sample.create(schema, encode(schema.features, columns), target, Config()), random.uniform(0.2, 2, rows)


def least_squares_error(sample, weight, terms, fill):
    design = np.column_stack([np.ones(len(weight)), term_values(terms, fill, sample.x, sample.all_rows)])
    root = np.sqrt(weight)[:, None]
    solution = np.linalg.lstsq(design * root, sample.target * root)[0]
    return (((design @ solution - sample.target) * root) ** 2).sum()


@pytest.mark.parametrize("seed", range(6))
def test_the_fit_is_least_squares_and_no_single_exchange_would_clearly_improve_it(seed):
    sample, weight = problem(seed)
    candidates = Candidates(sample, 8)
    fit = select_terms(replace(sample, weight=weight), candidates, 5).leaf_fit("")
    error = (weight @ (fit.scores(sample.x, sample.all_rows) - sample.target) ** 2).sum()
    assert len(fit.terms) == 5
    assert error == pytest.approx(least_squares_error(sample, weight, fit.terms, fit.fill), rel=2e-3)

    first = candidates.layout.first_candidate
    every = [
        candidates.term(group, np.array([member]))
        for group in range(len(first) - 1)
        for member in range(first[group], first[group + 1])
    ]
    exchanges = ([*fit.terms[:index], term, *fit.terms[index + 1 :]] for index in range(5) for term in every)
    assert min(least_squares_error(sample, weight, terms, fit.fill) for terms in exchanges) > 0.98 * error
