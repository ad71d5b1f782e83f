"""Puts the fidelity report together."""

from collections.abc import Callable, Iterator
from typing import Literal, TypedDict, TypeVar

from treestill._attribute.attributed import ScaleName
from treestill._attribute.attributor import Attributor
from treestill._attribute.ensemble.attributor import EnsembleAttributor
from treestill._base.config import Config
from treestill._blackbox.signature import BlackBox
from treestill._fit.fitting import Fitted
from treestill._fit.growth.threads import one_blas_thread
from treestill._report.accuracy import accuracy
from treestill._report.challengers import Challengers
from treestill._report.gathering import Gathered
from treestill._report.groups import groupings
from treestill._report.importance import importances
from treestill._report.leaves import LEAST_ROWS_FOR_AN_INTERVAL, MOST_LEAVES_TO_RESAMPLE, leaf_reports
from treestill._report.metrics import NO_VARIANCE, Yardstick
from treestill._report.outliers import MOST_NAMED
from treestill._report.reason_check import check_reasons
from treestill._report.refits import Refitter, await_all
from treestill._report.reliance import measure_reliance
from treestill._report.replacement import replacement
from treestill._report.rows import Rows, Scored, Stream
from treestill._report.rules import Rules, check_rules
from treestill._report.section_shapes import BrokenRule, Interaction, ProvedRule, Reliance, Stability
from treestill._report.shapes import Challenger, FidelityReport, Importance, Metrics, SizeCurve, SizePoint
from treestill._report.splits import Asker
from treestill._report.stability import stability
from treestill._report.verdict import (
    UNAVAILABLE,
    Finding,
    fit_findings,
    part_findings,
    r2_in_words,
    reason_findings,
    reliance_findings,
    unchecked_findings,
    verdict,
)
from treestill._tables.schema import Schema
from treestill._tree.frozen import FrozenTree

_SCATTER_ROWS = 500
_CURVE_SIZES = (1, 2, 4, 8, 16, 32)
_STABLE_ADJUSTED_RAND_INDEX = 0.75
_GAIN_WORTH_MORE_LEAVES = 0.02
_NO_HOLDOUT = "No rows were held out: raise holdout, or give an evaluation table."
_NO_PROXY = "With no proxy, a share of reliance is of how far the black box moves when a feature is shuffled."
_NOTHING_HELD_OUT = Finding("unverified", "No rows were held out, and figures on the fitting rows flatter a tree.")
_NO_SPLITS = Finding(
    "good",
    "The tree has no splits: no one interaction is strong enough to earn one, so one formula holds for all rows.",
)

Section = TypeVar("Section")


class _OfTheBlackBox(TypedDict, total=False):
    reliance: list[Reliance]
    interactions: list[Interaction]
    interactions_scale: ScaleName
    rules_broken: list[BrokenRule]
    rules_proved: list[ProvedRule]
    score_columns: list[str]
    unused_columns: list[str]


@one_blas_thread()
def fidelity_report(
    fitted: Fitted,
    schema: Schema,
    config: Config,
    black_box: BlackBox,
    rows: Gathered,
    attributor: Attributor | None,
    rules: Rules,
    progress: Callable[[float], None],
) -> FidelityReport:
    """Measure a tree that was fitted to `rows.train` with the resolved `config`, and its black box."""
    train, holdout = rows.train, rows.holdout or None
    tree, rng = fitted.tree, Stream.BOOTSTRAP.of(config.seed)
    yardstick = Yardstick.from_fitting_rows(tree, train.outputs, config.tolerance)
    on_train, on_holdout = Scored.by(tree, train), Scored.by(tree, holdout) if holdout else None
    scored = on_holdout or on_train
    measured_on: Literal["holdout", "train"] = "holdout" if holdout else "train"
    no_test = [finding.text for finding in rows.findings if finding.allows == "unverified"]
    unavailable = {} if holdout else {"holdout": no_test[0] if no_test else _NO_HOLDOUT}

    def unless_reason(name: str, section: Section | str) -> Section | None:
        if isinstance(section, str):
            unavailable[name] = section
            return None
        return section

    refitter = Refitter(train, schema, config, black_box)
    rivals = Challengers(refitter, yardstick, scored.rows)
    with refitter.pool() as pool:
        refits = [pool.submit(refitter.resampled, run) for run in range(config.stability_runs)]
        resized = [pool.submit(refitter.resized, size) for size in _sizes_to_try(fitted, config)]
        additive, cart, linear = (pool.submit(fit) for fit in (rivals.additive, rivals.cart, rivals.linear))
        await_all([*refits, *resized, additive, cart, linear], progress)

    train_metrics = yardstick.measure_whole(train.outputs, on_train.outputs, rng)
    whole = yardstick.measure_whole(scored.rows.outputs, scored.outputs, rng) if holdout else train_metrics
    points = list(fitted.curve) or _curve_points(yardstick, [future.result() for future in resized], scored.rows)
    curve: SizeCurve = {"measured_on": "validation" if fitted.curve else measured_on, "points": points}
    has_curve = all(point["r2"] is not None for point in points)
    resampled = [future.result() for future in refits]
    steadiness = unless_reason("stability", stability(tree, resampled, refitter.resampled_rows, scored.rows))
    others = train if holdout else None
    against_truth = unless_reason("accuracy", accuracy(config, tree, scored, black_box.signature, others=others))
    leaves = leaf_reports(yardstick, on_train, on_holdout, whole, rng)
    groups = groupings(config.group_by or (), yardstick, scored, whole, rng, attributor)
    challengers = [*cart.result(), *linear.result(), *additive.result()]
    importance = importances(tree, scored.rows, yardstick.spread)
    notes = [*_notes(fitted, refitter, len(train), bool(refits or resized))]
    asked: _OfTheBlackBox
    unnamed = {column.name for column in black_box.signature.columns if column.identifiers}
    unnamed |= {feature["name"] for feature in tree.features if feature.get("opaque")}
    if score_columns := black_box.signature.score_columns:
        reasons, asked = None, {"score_columns": score_columns}
        of_the_black_box = [*unchecked_findings(rules, importance)]
        unavailable |= UNAVAILABLE
    else:
        reasons = unless_reason("reasons", check_reasons(yardstick, black_box, scored.rows, train, config.seed))
        asked = _ask_about(tree, black_box, rows.reference, schema, attributor, rules, importance, unnamed)
        of_the_black_box = [*reliance_findings(asked["reliance"], asked["rules_broken"]), *reason_findings(reasons)]
        if attributor is None:
            unavailable["attributions"] = "proxy_rows is 0."
            notes.append(_NO_PROXY)
        if unused := black_box.signature.unused_columns:
            asked["unused_columns"] = unused
    shares = {entry["feature"]: entry["share"] for entry in asked.get("reliance") or importance}
    leading = sorted(schema.groups, key=lambda group: -shares.get(group["name"], 0.0))
    asker = Asker(tree, None if score_columns else black_box.predict, rows.reference, leading, unnamed)
    if "interactions" in asked:
        asked["interactions"] = [*asker.with_shares_in_tree(asked["interactions"])]
    findings = [
        *([] if holdout or no_test else [_NOTHING_HELD_OUT]),
        *rows.findings,
        *fit_findings(whole, tree),
        *of_the_black_box,
        *part_findings(leaves, groups),
        *_shape_findings(tree, whole, steadiness, challengers),
        *_size_findings(points),
    ]
    if yardstick.tolerance is None:
        unavailable["tolerance"] = "A classifier agrees by its label."
    if len(holdout or ()) < LEAST_ROWS_FOR_AN_INTERVAL:
        unavailable["radius"] = f"A 90% interval needs at least {LEAST_ROWS_FOR_AN_INTERVAL} held-out rows."
    return {
        "format": 1,
        "verdict": verdict(whole, "held-out rows" if holdout else "fitting rows", findings),
        "measured_on": measured_on,
        "train": train_metrics,
        "holdout": whole if holdout else None,
        "tolerance": yardstick.tolerance,
        "spread": yardstick.spread,
        "size": tree.measures(),
        "leaves": leaves,
        "groups": groups,
        "stability": steadiness,
        "challengers": challengers,
        "curve": unless_reason("curve", curve if has_curve else NO_VARIANCE),
        "importance": importance,
        "accuracy": against_truth,
        "replacement": replacement(yardstick, scored),
        "splits": asker.meanings(fitted.strengths, steadiness),
        "reasons": reasons,
        "scatter": {
            "black_box": scored.rows.outputs[:_SCATTER_ROWS].tolist(),
            "surrogate": scored.outputs[:_SCATTER_ROWS].tolist(),
        },
        **asked,
        "rules_checked": 0 if score_columns else len(config.prohibited or ()) + len(config.expected_directions or ()),
        "copies": rows.copies,
        "outliers": rows.outliers[:MOST_NAMED],
        "notes": notes,
        "unavailable": unavailable,
    }


def _ask_about(
    tree: FrozenTree,
    black_box: BlackBox,
    reference: Rows,
    schema: Schema,
    attributor: Attributor | None,
    rules: Rules,
    importance: list[Importance],
    unnamed: set[str],
) -> _OfTheBlackBox:
    reliance, pairs = measure_reliance(
        tree, black_box.predict, reference, schema.groups, attributor, importance, unnamed
    )
    ensemble = attributor.ensemble if isinstance(attributor, EnsembleAttributor) else None
    broken, proved = check_rules(rules, tree, black_box.predict, reference, unnamed, ensemble)
    return {
        "reliance": reliance,
        "interactions": pairs,
        "interactions_scale": ensemble.additive_scale if ensemble else "output",
        "rules_broken": broken,
        "rules_proved": proved,
    }


def _sizes_to_try(fitted: Fitted, config: Config) -> list[int]:
    """Unless the fit left a curve: smaller sizes, and a larger one if `max_leaves` held the tree back."""
    if fitted.curve:
        return []
    leaves = fitted.tree.n_leaves
    larger = [2 * leaves] if leaves == config.max_leaves and leaves <= _CURVE_SIZES[-1] else []
    return [size for size in _CURVE_SIZES if size < leaves] + larger


def _curve_points(yardstick: Yardstick, others: list[FrozenTree], rows: Rows) -> list[SizePoint]:
    trees = {tree.n_leaves: tree for tree in [*others, yardstick.tree]}
    return [
        {
            "leaves": leaves,
            "terms": tree.measures()["terms"],
            "r2": yardstick.measure(rows.outputs, tree.predict(rows.columns))["r2"],
            "chosen": tree is yardstick.tree,
        }
        for leaves, tree in sorted(trees.items())
    ]


def _notes(fitted: Fitted, refitter: Refitter, fitting_rows: int, refitted: bool) -> Iterator[str]:
    if len(refitter.rows) < fitting_rows:
        yield f"Challengers and refits used at most {len(refitter.rows):,} of the {fitting_rows:,} fitting rows."
    if fitted.synthetic_rows:
        yield (
            f"The tree was also fitted to {fitted.synthetic_rows:,} synthetic rows. They count in no figure here, "
            "and the challengers did not get them."
        )
    if refitted and refitter.synthetic_rows < fitted.synthetic_rows:
        yield f"To save time, refits got only {refitter.synthetic_rows:,} synthetic rows each."
    if refitted and refitter.config.algorithm == "auto":
        yield "Refits searched fewer rows and splits than the tree did, and were not fine-tuned, so they vary more."
    if fitted.tree.n_leaves > MOST_LEAVES_TO_RESAMPLE:
        yield f"With over {MOST_LEAVES_TO_RESAMPLE} leaves, the figures per leaf have no bootstrap intervals."


def _size_findings(points: list[SizePoint]) -> Iterator[Finding]:
    """Say when a larger tree would be clearly more faithful."""
    measured = [(point["r2"], point["leaves"], point["chosen"]) for point in points if point["r2"] is not None]
    for own, size, _ in (point for point in measured if point[2]):
        best, leaves, _ = max(measured)
        if leaves > size and best >= own + _GAIN_WORTH_MORE_LEAVES:
            yield Finding("good", f"With {leaves} leaves, R² would be about {best - own:.2f} higher: see max_leaves.")


def _shape_findings(
    tree: FrozenTree, whole: Metrics, steadiness: Stability | None, challengers: list[Challenger]
) -> Iterator[Finding]:
    """Say when the splits mean little. That does not lower the grade, which is about the tree's answers."""
    if tree.n_leaves == 1:
        if tree.nodes[0].get("evidence", {}).get("stop") in ("close_to_best", "max_size", "exact_fit"):
            yield _NO_SPLITS
        return
    if steadiness and (index := steadiness["adjusted_rand_index_to_tree"]) < _STABLE_ADJUSTED_RAND_INDEX:
        yield Finding(
            "good",
            f"Refits on resampled rows divide the rows differently (adjusted Rand index {index:.2f} "
            "to this tree). Read the splits as one description of the black box, not as its own structure.",
        )
    scores: dict[str, float | None] = {
        rival["name"]: rival["metrics"]["r2"] for rival in challengers if rival["metrics"]
    }
    for name, kind in (("linear", "One linear model"), ("additive", "One additive model")):
        r2 = scores.get(name)
        if r2 is not None and whole["r2"] is not None and r2 >= whole["r2"]:
            yield Finding("good", f"{kind} is at least as faithful as the tree, with R² {r2_in_words(r2)}.")
            break
