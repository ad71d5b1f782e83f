"""Error, calls and time beside shap's permutation explainer with its defaults."""

import numpy as np
import shap

from benchmarks.reasons.subject import print_table, timed

ROWS, TRUE_PAIRS = 20, 3000


def true_values(subject, row, background, random):
    """Return plain paired permutation walks' mean and its standard error, with no proxy involved."""
    width = len(row)
    starts = background[random.permutation(TRUE_PAIRS) % len(background)]
    ranks = random.random((TRUE_PAIRS, width)).argsort(axis=1)
    steps = []
    for rank in (ranks, width - 1 - ranks):
        stops = np.where(rank[:, None, :] < np.arange(width + 1)[:, None], row, starts[:, None, :])
        answers = subject.ask_coded(stops.reshape(-1, width)).reshape(TRUE_PAIRS, width + 1, -1)
        steps.append(np.take_along_axis(np.diff(answers, axis=1), rank[:, :, None], axis=1))
    pairs = np.mean(steps, axis=0)
    return pairs.mean(axis=0), pairs.std(axis=0) / np.sqrt(TRUE_PAIRS)


def ours(subject, rows, **options):
    """Return effects, errors, calls a row and seconds a row."""
    explanations, seconds = timed(subject.result.explain, rows, **options)
    named = [{entry["feature"]: entry for entry in one["attributions"]["effects"]} for one in explanations]
    effects, errors = (
        np.array([[own[name][key] for name in subject.names] for own in named]) for key in ("effect", "error")
    )
    return effects, errors, np.mean([one["attributions"]["calls"] for one in explanations]), seconds / len(rows)


def theirs(subject, rows, background):
    explainer = shap.PermutationExplainer(subject.ask_coded, shap.maskers.Independent(background), seed=0)
    explainer(rows[:1], silent=True)  # It compiles.
    subject.calls = 0
    explained, seconds = timed(explainer, rows, silent=True)
    return explained.values.reshape(*rows.shape, -1), subject.calls / len(rows), seconds / len(rows)


def measure(subject):
    rows, random = subject.test.head(ROWS), np.random.default_rng(0)
    coded, background = subject.coded(rows), subject.coded(subject.reference)
    truth, noise = map(np.array, zip(*(true_values(subject, row, background, random) for row in coded), strict=True))

    def error(effects):
        return ((effects - truth) ** 2).sum() / (truth**2).sum()

    subject.result.explain(rows.head(1))
    effects, errors, calls, seconds = ours(subject, rows)
    values, their_calls, their_seconds = theirs(subject, coded, background)
    matters = np.abs(truth) > 0.01 * np.abs(truth).max(axis=1, keepdims=True)
    return {
        "Case": subject.name,
        "Calls": calls,
        "Error": error(effects),
        "Within 1.96 errors": (np.abs(effects - truth) <= 1.96 * np.hypot(errors, noise))[matters].mean(),
        "Error at 0 calls": error(ours(subject, rows, calls=0)[0]),
        "shap's calls": their_calls,
        "shap's error": error(values),
        "Times as fast": their_seconds / seconds,
    }


def compare(subjects):
    print_table([*map(measure, subjects)], [",.0f", ".4f", ".0%", ".4f", ",.0f", ".4f", ".0f"])
