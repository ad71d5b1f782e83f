"""The coefficients that minimise the squared error of outputs that come through a link."""

from dataclasses import replace

import numpy as np
from scipy.optimize import fmin_l_bfgs_b

from treestill._base.arrays import Floats
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.tuning.losses import Loss

# L-BFGS opens with a step of length 1. This makes that a step worth about a hundredth of the loss.
_FIRST_STEP = 0.1
_MOST_EVALUATIONS = 100


def curvature_grams(design: Floats, curvatures: Floats) -> Floats:
    """Return the design's Gram sum under each score's curvature."""
    return np.array([(rooted := design * root[:, None]).T @ rooted for root in np.sqrt(curvatures.T)])


def minimise(
    sample: Sample,
    loss: Loss,
    fit: LeafFit,
    values: Floats,
    curvatures: Floats,
    ridge: Floats,
    unit: float,
    tolerance: float,
) -> tuple[LeafFit, Floats]:
    """Return the leaf with better coefficients, and its scores. `values` are its terms on the rows.

    The (rows, scores) `curvatures` whiten the coefficients, so that L-BFGS starts close to Newton's method.
    `ridge` is (terms, scores). It stops once a step gains less than `tolerance` × `unit`.
    """
    weight = curvatures.sum(axis=1)
    centre = weight @ values / weight.sum()
    design = np.ones((len(values), 1 + len(centre)))
    np.subtract(values, centre, out=design[:, 1:])
    ridge = np.vstack([np.zeros(curvatures.shape[1]), ridge])
    grams = curvature_grams(design, curvatures)
    diagonal = np.arange(len(ridge))
    grams[:, diagonal, diagonal] += ridge.T + 1e-9 * grams[:, diagonal, diagonal] + np.finfo(float).tiny
    strides = np.linalg.inv(np.linalg.cholesky(grams)) * np.sqrt(unit) * _FIRST_STEP
    start = np.vstack([fit.intercept + centre @ fit.coef, fit.coef])

    def coef_at(position: Floats) -> Floats:
        return start + (position.reshape(len(strides), 1, -1) @ strides)[:, 0].T

    def objective(position: Floats) -> tuple[float, Floats]:
        coef = coef_at(position)
        error, pull = loss.with_pull(sample, design @ coef)
        held = ridge * coef
        gradient = 2 * (held.T - pull.T @ design)
        return (error + np.vdot(held, coef)) / unit, (strides @ gradient[:, :, None]).ravel() / unit

    factr = tolerance / np.finfo(float).eps
    coef = coef_at(fmin_l_bfgs_b(objective, np.zeros(start.size), factr=factr, pgtol=0, maxfun=_MOST_EVALUATIONS)[0])
    scores = design @ coef
    return replace(
        fit, intercept=coef[0] - centre @ coef[1:], coef=coef[1:], sse=loss.with_pull(sample, scores)[0]
    ), scores
