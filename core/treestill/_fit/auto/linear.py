"""Recognises a black box that is a linear or logistic model, and recovers its coefficients."""

from treestill._fit.growth.design import Design
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.leaves.linear import linear_terms
from treestill._fit.tuning.losses import Loss

# The share of the variance that a float32 model's own rounding can leave.
_EXACT_FIT = 1e-8
_MOST_CELLS = 10_000_000
_LEAST_ROWS_PER_TERM = 3
# Below this, a float32 probability no longer gives its log-odds.
_SMALLEST_PROBABILITY = 1e-5
# A term whose square is within this many times its sampling variance is rounding noise.
_NOISE = 100.0


def exact_linear_leaf(sample: Sample, loss: Loss) -> LeafFit | None:
    """Return the one linear leaf that reproduces the outputs, if there is one."""
    terms, rows = linear_terms(sample, sample.all_rows), sample.all_rows
    if sample.link == "log":
        rows = rows[sample.outputs.min(axis=1) > 0]
    elif not loss.is_quadratic:
        rows = rows[sample.outputs.min(axis=1) > _SMALLEST_PROBABILITY]
    if len(rows) < _LEAST_ROWS_PER_TERM * (1 + len(terms)):
        return None
    local = sample.take(rows[:: 1 + len(rows) // max(_MOST_CELLS // (1 + len(terms)), 10 * len(terms))])
    model = loss.quadratic(local)
    design = Design(model.of(local), local.all_rows, terms)
    if design.sse > 100 * _EXACT_FIT * design.total:
        return None

    fit, noise = design.least_squares(), _NOISE * max(design.sse / len(design.rows), 1e-28 * design.total)
    is_real = (fit.coef**2).sum(axis=1) > noise * (design.whitener[1:] ** 2).sum(axis=1)
    terms = [term for term, keep in zip(terms, is_real, strict=True) if keep]
    fit = model.on_scores(Design(design.sample, design.rows, terms, design.fill).least_squares())
    fit = loss.measured(sample, fit)
    return fit if fit.sse <= _EXACT_FIT * loss.constant(sample).sse else None
