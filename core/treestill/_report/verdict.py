"""From figures to a verdict in plain words. docs/fidelity.md lists the thresholds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from treestill._base.errors import NO_MODEL_FILE
from treestill._base.wording import listed, percent
from treestill._report.metrics import FEW_ROWS
from treestill._report.rules import Rules
from treestill._report.section_shapes import BrokenRule, ReasonCheck, Reliance
from treestill._report.shapes import (
    GOOD_RECALL,
    LEAST_ROWS_TO_JUDGE,
    Grouping,
    Importance,
    LeafReport,
    LeafShift,
    Metrics,
    Verdict,
    only_class,
)
from treestill._tree.frozen import FrozenTree

Grade = Literal["good", "fair", "poor", "unverified"]
_GOOD_R2, _FAIR_R2 = 0.9, 0.7
_GOOD_AGREEMENT, _FAIR_AGREEMENT = 0.9, 0.8
_LEAST_RECALL = 0.5
_GOOD_WEAK_SHARE, _FAIR_WEAK_SHARE = 0.2, 0.5
_SHARE_WORTH_NAMING, _FLIPS_WORTH_NAMING, _GOOD_OMITTED_SHARE = 0.02, 0.01, 0.1
_GOOD_OMITTED_IN_ALL = 1 / 3
_GOOD_CONFIRMED, _FAIR_CONFIRMED = 0.8, 0.5
MOST_CONTRADICTED = 0.3
_GOOD_DOUBTFUL_SHARE = 0.1
_GOOD_SHARE_ANSWERED = 0.8
_ONLY_UNCHECKED = "The tree follows the black box's scores closely, but its reasons may not be the black box's."
UNAVAILABLE = dict.fromkeys(("reasons", "attributions", "reliance", "interactions", "rules_broken"), NO_MODEL_FILE)


_WORST_FIRST: tuple[Grade, ...] = ("poor", "unverified", "fair", "good")
_OPENINGS: dict[Grade, str] = {
    "good": "The tree follows the black box closely, and can be relied on for rows like these.",
    "fair": "The tree follows the black box only in part: rely on it for the broad picture, and check each "
    "explanation against the black box's own answer.",
    "poor": "The tree should not be relied on to explain this black box.",
    "unverified": "The tree should not be relied on yet, as its fidelity has not been established.",
}


class Finding(NamedTuple):
    """A sentence for the reader, and the best grade that a tree can get in spite of it."""

    allows: Grade
    text: str


# Only reasons that the black box has borne out earn the best grade.
UNCHECKED_REASONS = Finding(
    "fair",
    f"{NO_MODEL_FILE} So the tree's reasons and what the model relies on were not checked: the tree may credit a "
    "feature with the effect of one that goes with it, or of one that the table lacks.",
)


def verdict(metrics: Metrics, rows: str, findings: Iterable[Finding]) -> Verdict:
    """The grade is the worst that any finding allows. `rows` names what `metrics` was measured on."""
    ordered = sorted(findings, key=lambda finding: _WORST_FIRST.index(finding.allows))
    grade = ordered[0].allows if ordered else "good"
    cause = f" {ordered[0].text}" if grade != "good" else ""
    if UNCHECKED_REASONS in ordered[1:]:
        cause += f" {UNCHECKED_REASONS.text}"
    faults = [finding for finding in ordered if finding.allows != "good"]
    opening = _ONLY_UNCHECKED if faults == [UNCHECKED_REASONS] else _OPENINGS[grade]
    return {
        "grade": grade,
        "reliable": grade in ("good", "fair"),
        "summary": f"{opening} {_headline(metrics, rows)}{cause}",
        "findings": [finding.text for finding in ordered],
    }


def fit_findings(metrics: Metrics, tree: FrozenTree) -> Iterator[Finding]:
    """Judge the overall figures."""
    if metrics["few_rows"]:
        yield Finding("unverified", f"Fewer than {FEW_ROWS} rows are too few to judge a tree by.")
    if metrics["r2"] is None:
        yield Finding("unverified", "The black box's output never varies on these rows, so they test no explanation.")
    if metrics["n"] < LEAST_ROWS_TO_JUDGE:
        return
    yield from (Finding("good", text) for text in one_label_warnings(metrics, tree))
    yield from _variance_findings(metrics)
    agreement = metrics.get("agreement")
    if agreement is not None and agreement < _GOOD_AGREEMENT:
        text = f"The tree's label differs from the black box's on {percent(1 - agreement, in_prose=True)} of the rows."
        yield Finding("poor" if agreement < _FAIR_AGREEMENT else "fair", text)
    within = metrics.get("within_tolerance")
    if within is not None and within < _LEAST_RECALL:
        yield Finding(
            "fair",
            f"Only {percent(within, in_prose=True)} of the tree's answers are within tolerance of the black box's.",
        )
    yield from _class_findings(metrics)
    near = metrics.get("cutoff_band")
    if (
        near
        and near["n"] >= LEAST_ROWS_TO_JUDGE
        and near["agreement"] is not None
        and near["agreement"] < _GOOD_AGREEMENT
    ):
        text = f"On the {near['n']:,} rows where the black box's decision is close, the labels agree for"
        yield Finding(
            "good",
            f"{text} {percent(near['agreement'], in_prose=True)}: for such a row, "
            "check that they agree before using its reasons.",
        )


def one_label_warnings(metrics: Metrics, tree: FrozenTree) -> list[str]:
    """Say so if the black box decides every row alike."""
    index = only_class(metrics)
    if index is None or tree.classes is None or metrics["n"] < LEAST_ROWS_TO_JUDGE:
        return []
    fact = f"black box labels all {metrics['n']:,} '{tree.classes[index]}'"
    if tree.cutoff is None:
        return [f"Of the rows measured, the {fact}. Only the figures of its probabilities test the tree."]
    return [
        f"No row {'is under' if index else 'reaches'} the cutoff of {tree.cutoff:g} among those measured: the {fact}. "
        "Judge the tree by R², measure on more rows, or set the config key 'cutoff' to the one that decisions use."
    ]


def _class_findings(metrics: Metrics) -> Iterator[Finding]:
    """Agreement hides a rare class. A shortfall on a few rows counts only where chance hardly explains it."""
    entries, confusion = metrics.get("by_class", []), metrics.get("confusion", [])
    for index, entry in enumerate(entries):
        hits, chosen = confusion[index][index], sum(counts[index] for counts in confusion)
        for name, count, who, other in (
            ("recall", entry["n"], "the black box", "the tree finds"),
            ("precision", chosen, "the tree", "the black box agrees on"),
        ):
            if count < LEAST_ROWS_TO_JUDGE or hits >= GOOD_RECALL * count:
                continue
            share = percent(hits / count, in_prose=True)
            text = f"Of the {count:,} rows that {who} labels '{entry['class']}', {other} {hits:,} ({name} {share})."
            if hits < _LEAST_RECALL * count:
                yield Finding("poor" if len(entries) == 2 else "fair", text)
            else:
                yield Finding("fair" if entry["intervals"][name][1] < _GOOD_AGREEMENT else "good", text)


def reliance_findings(reliance: Sequence[Reliance], broken: Sequence[BrokenRule]) -> Iterator[Finding]:
    """A broken rule is the black box's fault, and leaves the tree's grade alone."""
    yield from (Finding("good", rule["detail"]) for rule in broken)
    omitted = [
        entry
        for entry in reliance
        if not entry["in_tree"]
        and (entry["share"] >= _SHARE_WORTH_NAMING or (entry["flipped"] or 0.0) >= _FLIPS_WORTH_NAMING)
    ]
    if omitted:
        names = [f"{entry['feature']} ({percent(entry['share'], in_prose=True)})" for entry in omitted]
        together = sum(entry["share"] for entry in omitted)
        total = f": {percent(together, in_prose=True)} of its reliance in all" if len(omitted) > 1 else ""
        yield Finding(
            "fair" if omitted[0]["share"] > _GOOD_OMITTED_SHARE or together > _GOOD_OMITTED_IN_ALL else "good",
            f"The tree omits {listed(names, 20, joiner='and')}, on which the black box relies{total}.",
        )


def part_findings(leaves: Sequence[LeafReport] | Sequence[LeafShift], groups: Sequence[Grouping]) -> Iterator[Finding]:
    """Name the weak leaves and groups."""
    if weak := [leaf for leaf in leaves if leaf["weak"]]:
        share = min(sum(leaf["share"] for leaf in weak), 1.0)
        ids = listed([str(leaf["leaf"]) for leaf in weak], 5, joiner="and")
        subject = f"Leaf {ids} is weak and holds" if len(weak) == 1 else f"Leaves {ids} are weak and hold"
        text = f"{subject} {percent(share, in_prose=True)} of the rows. Explanations there carry a warning."
        yield Finding("poor" if share > _FAIR_WEAK_SHARE else "fair" if share > _GOOD_WEAK_SHARE else "good", text)
    for grouping in groups:
        if names := [f"'{group['value']}'" for group in grouping["groups"] if group["weak"]]:
            yield Finding("fair", f"Fidelity is weak where {grouping['column']} is {listed(names, 5, joiner='or')}.")


def reason_findings(check: ReasonCheck | None) -> Iterator[Finding]:
    """Judge whether the reasons are true of the black box, which a close fit alone does not show."""
    if check is None or check["n"] < FEW_ROWS:
        return
    leading, chance = check["leading"], check["random"]["confirmed"]
    text = (
        f"When the tree's leading reason is taken away, the black box moves as the tree says for "
        f"{percent(leading['confirmed'], in_prose=True)} of {check['n']:,} rows and the other way for "
        f"{percent(leading['contradicted'], in_prose=True)}; "
        f"a random feature moves it as said for {percent(chance, in_prose=True)}."
    )
    if doubtful := [trial for trial in check["by_feature"] if trial["doubtful"]]:
        names = listed([trial["feature"] for trial in doubtful], 5, joiner="or")
        share = sum(trial["n"] for trial in doubtful) / check["n"]
        yield Finding(
            "fair" if share > _GOOD_DOUBTFUL_SHARE else "good",
            f"The black box often does not bear out the tree's reasons that name {names}, "
            f"which lead for {percent(share, in_prose=True)} of "
            "the rows: the tree may credit a feature with the effect of a correlated one.",
        )
    # A model that gives only labels seldom moves at all, so a low rate alone does not condemn its reasons.
    no_better_than_chance = leading["confirmed"] < _FAIR_CONFIRMED and leading["confirmed"] <= 2 * chance
    if no_better_than_chance or leading["contradicted"] > MOST_CONTRADICTED:
        yield Finding("poor", f"The tree's reasons are often not true of the black box. {text}")
    else:
        yield Finding("fair" if leading["confirmed"] < _GOOD_CONFIRMED else "good", text)


def answer_findings(share_answered: float) -> Iterator[Finding]:
    """Tell of the rows that no figure covers."""
    if share_answered < 1:
        share = percent(1 - share_answered, in_prose=True)
        text = f"There is no finite output from the black box for {share} of the rows: no figure covers them."
        yield Finding("fair" if share_answered < _GOOD_SHARE_ANSWERED else "good", text)


def r2_in_words(r2: float) -> str:
    """Print R² to three decimals, without rounding it up to a perfect fit or to a threshold that it misses."""
    rounded = round(r2, 3)
    if rounded in (_FAIR_R2, _GOOD_R2, 1.0) and r2 < rounded - 1e-9:
        rounded -= 0.001
    return f"{rounded:z.3f}" if r2 > -1000 else f"{r2:.3g}"


def _variance_findings(metrics: Metrics) -> Iterator[Finding]:
    r2 = metrics["r2"]
    if r2 is None:
        return
    if r2 <= 0:
        yield Finding("poor", "The tree is no closer to the black box than a constant would be.")
    elif r2 < _GOOD_R2:
        text = (
            f"The tree leaves {percent(1 - r2, in_prose=True)} of the variance in the black box's output unexplained."
        )
        yield Finding("poor" if r2 < _FAIR_R2 else "fair", text)
    elif (lowest := metrics.get("intervals", {}).get("r2", [r2])[0]) < _FAIR_R2:
        yield Finding("fair", f"R² is uncertain on these rows: it may be as low as {r2_in_words(lowest)}.")
    for output in metrics.get("by_output", ()):
        if output["r2"] is not None and output["r2"] < _GOOD_R2:
            text = f"For the output '{output['output']}', R² is {r2_in_words(output['r2'])}."
            yield Finding("poor" if output["r2"] < _FAIR_R2 else "fair", text)


def _headline(metrics: Metrics, rows: str) -> str:
    if metrics["r2"] is None:
        figures = f"its largest error is {metrics['max_error']:.3g}"
    else:
        interval = metrics.get("intervals", {}).get("r2")
        span = f" (95% interval {r2_in_words(interval[0])} to {r2_in_words(interval[1])})" if interval else ""
        figures = f"its R² against the black box is {r2_in_words(metrics['r2'])}{span}"
    if only_class(metrics) is not None:
        figures += ". The black box gives them all one label, so agreeing on it shows nothing"
    elif (agreement := metrics.get("agreement")) is not None:
        figures += f", and it gives the same label for {percent(agreement, in_prose=True)}{_by_class_words(metrics)}"
    return f"On {metrics['n']:,} {rows.removesuffix('s') if metrics['n'] == 1 else rows}, {figures}."


def _by_class_words(metrics: Metrics) -> str:
    """Put agreement beside what needs no tree, and give the figures of the class that is found least."""
    given = [entry for entry in metrics.get("by_class", ()) if entry["n"]]
    if not given:
        return ""
    usual = max(given, key=lambda entry: entry["n"])
    worst = min(given, key=lambda entry: (len(given) > 2 and entry["recall"], entry["n"]))
    precision = "" if worst["precision"] is None else f" and precision {percent(worst['precision'], in_prose=True)}"
    return (
        f" (always saying '{usual['class']}' would score {percent(usual['n'] / metrics['n'], in_prose=True)}). "
        f"For '{worst['class']}', recall is {percent(worst['recall'] or 0.0, in_prose=True)}{precision}"
    )


def unchecked_findings(rules: Rules, importance: list[Importance]) -> Iterator[Finding]:
    """A rule that could not be tried must not read as one that was kept."""
    yield UNCHECKED_REASONS
    if names := [*dict.fromkeys([*(group["name"] for group in rules.prohibited), *rules.directions])]:
        yield Finding("good", f"The rules on {listed(names, 20, joiner='and')} were not checked. {NO_MODEL_FILE}")
    used = {entry["feature"] for entry in importance if entry["share"] > 0}
    for group in rules.prohibited:
        if used.intersection(group["columns"]):
            text = f"The tree uses {group['name']}, which is prohibited. The scores go with it, whether or not"
            yield Finding("good", f"{text} the model reads it.")
