"""Drift is a change in the counts that chance does not explain, and that is large enough to matter."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc
from scipy.stats import hypergeom

from treestill._base.arrays import Floats, Indices
from treestill._base.wording import counted, listed, percent
from treestill._drift.axes import LevelAxis
from treestill._drift.histograms import AGREEMENT, DECISIONS, REASONS, ROWS, Counts, Histograms, Tally
from treestill._drift.shapes import DistributionDrift, Drift, DriftPeriod, DriftRate, FeatureDrift, OutputDrift
from treestill._report.shapes import FidelityReport
from treestill._tree.frozen import FrozenTree

# Below this expected count, the chi-squared approximation overstates the evidence.
_LEAST_EXPECTED = 5
LEAST_PSI = 0.1
# The chance of any false alarm in one check, which its tests share equally.
_FALSE_ALARMS = 0.01
_LEAST_ODDS_RATIO, _LEAST_RATE_CHANGE = 1.5, 0.02
# A level is rare below the share that gives it so many rows on the smaller side, kept between these two.
_LEAST_LEVEL_ROWS, _RARE_SHARES, _RARE = 10, (0.01, 0.05), "(rare)"
FEW_ROWS = 100
_NO_OUTPUT = "No row has an answer of the black box or a production score."
_NO_ROWS = "There are no rows to compare with the reference."


def psi(reference: Indices, new: Indices) -> float:
    """The population stability index. A bin that one side lacks counts there as half a row, to keep it finite."""
    used = reference + new > 0
    before, after = (counts[used] / counts.sum() for counts in (reference, new))
    before, after = (
        np.where(own > 0, own, np.minimum(0.5 / counts.sum(), other))
        for own, other, counts in ((before, after, reference), (after, before, new))
    )
    return float(((after - before) * np.log(after / before)).sum())


def homogeneity(reference: Indices, new: Indices) -> float:
    """Return the p-value of both samples' coming from one distribution.

    It is Pearson's test, if every bin is full enough for that. Otherwise the thin bins are pooled for it, each also
    gets an exact test, and the least p-value is multiplied by the number of chances that it had.
    """
    table = np.array([reference, new])[:, reference + new > 0]
    sizes, totals = table.sum(axis=1), table.sum(axis=0)
    least = _LEAST_EXPECTED * sizes.sum() / sizes.min()
    thin = totals < least
    if not thin.any():
        return _pearson(table)
    exact = float(share_p_values(table[0, thin], sizes[0], table[1, thin], sizes[1]).min() * thin.sum())
    full, pool = table[:, ~thin], table[:, thin].sum(axis=1)
    if pool.sum() >= least or not full.size:
        full = np.column_stack([full, pool])
    else:
        full[:, full.sum(axis=0).argmin()] += pool
    return min(1.0, 2 * min(exact, _pearson(full)))


def share_p_values(reference: Indices | int, reference_n: int, new: Indices | int, new_n: int) -> Floats:
    """Fisher's exact test of each count's share, as twice the nearer tail."""
    rows, together = reference_n + new_n, np.add(reference, new)
    # The new rows' upper tail is the reference's lower one.
    rose = np.multiply(new, reference_n) > np.multiply(reference, new_n)
    tail = hypergeom.sf(np.where(rose, new, reference) - 1, rows, together, np.where(rose, new_n, reference_n))
    return np.minimum(1.0, 2 * np.asarray(tail, np.float64))


def _pearson(table: Indices) -> float:
    return float(chdtrc(table.shape[1] - 1, _chi_squared(table))) if table.shape[1] > 1 else 1.0


def _chi_squared(table: Indices) -> float:
    expected = np.outer(table.sum(axis=1) / table.sum(), table.sum(axis=0))
    return float(((table - expected) ** 2 / expected).sum())


@dataclass(frozen=True)
class DriftJudge:
    """`groups` are the config's `feature_groups`. With a `decision`, both sides keep to the rows of that class."""

    histograms: Histograms
    tree: FrozenTree
    report: FidelityReport
    groups: Mapping[str, Sequence[str]]
    decision: int | None = None

    def drift(self, tally: Tally) -> Drift:
        new = self.histograms.counts(tally, self.decision)
        count, reference_n = int(new[ROWS][0]), int(self._reference[ROWS][0])
        has_rows, has_outputs = bool(count and reference_n), bool(new[AGREEMENT].any() and reference_n)
        features = [self._feature(new, index) for index in range(len(self.tree.features))] if has_rows else []
        features.sort(key=lambda entry: (entry["drifted"], entry["impact"], entry["psi"]), reverse=True)
        has_reasons = has_outputs and self._reference[REASONS].any()
        drift: Drift = {
            "n": count,
            "reference_n": reference_n,
            "drifted": False,
            "summary": "",
            "features_drifted": sum(entry["drifted"] for entry in features),
            "features": features,
            "output": self._output(new) if has_outputs else None,
            "decisions": self._decisions(new) if has_outputs and self.tree.classes else None,
            "reasons": self._levels(self.histograms.reasons, self._reference[REASONS], new[REASONS])
            if has_reasons
            else None,
            "agreement": self._agreement(new) if has_outputs else None,
            "warnings": list(self._warnings(new)) if has_rows else [],
            "unavailable": {},
        }
        absent = [name for name, part in drift.items() if part is None or (name == "features" and not part)]
        drift["unavailable"] = dict.fromkeys(absent, _NO_OUTPUT if has_rows else _NO_ROWS)
        if has_outputs and not has_reasons:
            drift["unavailable"]["reasons"] = "None of the reference rows that got a reason has this class."
        if not self.tree.classes:
            drift["unavailable"]["decisions"] = "A regressor makes no decisions."
        changes = list(_changes(drift))
        return drift | {"drifted": bool(changes), "summary": _summary(count, reference_n, changes)}

    def period(self, start: str, tally: Tally, features: Collection[str]) -> DriftPeriod | None:
        """Judge one period's rows, if it has any, as a check of that period alone would."""
        new = self.histograms.counts(tally, self.decision)
        if not (new[ROWS][0] and self._reference[ROWS][0]):
            return None
        judged = [self._feature(new, self.tree.feature_names.index(name)) for name in features]
        answered = int(new[AGREEMENT].sum())
        output = self._output(new) if answered else None
        period: DriftPeriod = {
            "start": start,
            "n": int(new[ROWS][0]),
            "psi": {entry["feature"]: entry["psi"] for entry in judged},
            "drifted_features": [entry["feature"] for entry in judged if entry["drifted"]],
            "output_psi": output["psi"] if output else None,
            "output_drifted": bool(output and output["drifted"]),
            "agreement": int(new[AGREEMENT][1]) / answered if answered else None,
        }
        if self.tree.classes and answered:
            period["decisions"] = dict(
                zip(map(str, self.tree.classes), (new[DECISIONS] / answered).tolist(), strict=True)
            )
        return period

    @cached_property
    def _reference(self) -> Counts:
        return self.histograms.counts(self.histograms.reference, self.decision)

    @cached_property
    def _level(self) -> float:
        """Each feature has three tests, and the decisions, the reasons and the agreement one each."""
        return _FALSE_ALARMS / (3 * len(self.histograms.features) + len(self.histograms.outputs) + 3)

    @cached_property
    def _reliance(self) -> dict[str, float]:
        """A column has its group's share. A report from before reliance was measured has only the tree's."""
        entries = self.report.get("reliance") or self.report["importance"]
        return {name: one["share"] for one in entries for name in self.groups.get(one["feature"], [one["feature"]])}

    def _feature(self, new: Counts, index: int) -> FeatureDrift:
        name, axis = self.tree.feature_names[index], self.histograms.features[index]
        before, after = self._reference["feature", index], new["feature", index]
        spread = (self._levels if isinstance(axis, LevelAxis) else self._distribution)(axis.names, before, after)
        missing = self._rate(before[-1], before.sum(), after[-1], after.sum())
        unseen = self._rate(self._reference["unseen", index][0], before.sum(), new["unseen", index][0], after.sum(), 1)
        reliance = self._reliance.get(name, 0.0)
        return {
            "feature": name,
            **spread,
            "drifted": spread["drifted"] or missing["drifted"] or unseen["drifted"],
            "reliance": reliance,
            "impact": reliance * spread["psi"],
            "missing": missing,
            "unseen": unseen,
        }

    def _output(self, new: Counts) -> OutputDrift:
        names = self.tree.classes or self.tree.document["outputs"]
        outputs: list[OutputDrift] = [
            {"output": names[index], **self._distribution(axis.names, self._reference[key], new[key])}
            for index, axis in self.histograms.outputs.items()
            for key in [("output", index)]
        ]
        return max(outputs, key=lambda entry: (entry["drifted"], entry["psi"]))

    def _decisions(self, new: Counts) -> DistributionDrift:
        """A rare class can double and hardly move the PSI, so each class is judged by its own odds."""
        before, after = self._reference[DECISIONS], new[DECISIONS]
        found = self._distribution([str(label) for label in self.tree.classes or ()], before, after, every_bin=True)
        chance = share_p_values(before, before.sum(), after, after.sum()) * (len(before) if len(before) > 2 else 1)
        moved = [_odds_moved(entry["reference"], entry["share"]) for entry in found["bins"]]
        return found | {"p_value": min(1.0, float(chance.min())), "drifted": bool((chance[moved] < self._level).any())}

    def _agreement(self, new: Counts) -> DriftRate:
        holdout, agreed, rows = self.report["holdout"], 0, 0
        if holdout and "confusion" in holdout:
            confusion = np.array(holdout["confusion"])
            chosen = slice(None) if self.decision is None else self.decision
            agreed, rows = confusion.diagonal()[chosen].sum(), confusion[chosen].sum()
        elif holdout:
            agreed, rows = round((holdout.get("within_tolerance") or 0) * holdout["n"]), holdout["n"]
        return self._rate(agreed, rows, new[AGREEMENT][1], new[AGREEMENT].sum(), -1)

    def _levels(self, names: list[str], before: Indices, after: Indices) -> DistributionDrift:
        """Many rare levels would give a large PSI by chance alone, so those that are rare on both sides are pooled."""
        least = np.clip(_LEAST_LEVEL_ROWS / min(before.sum(), after.sum()), *_RARE_SHARES)
        rare = (np.maximum(before / before.sum(), after / after.sum()) < least) & (before + after > 0)
        if rare.sum() < 2:
            return self._distribution(names, before, after)
        kept = [name for name, is_rare in zip(names, rare, strict=True) if not is_rare]
        pooled = (np.append(counts[~rare], counts[rare].sum()) for counts in (before, after))
        # This pooling looks at which side has the rows, so the test must not rest on it.
        found = self._distribution([*kept, _RARE], *pooled, p_value=homogeneity(before, after))
        if found["p_value"] < self._level and before[rare].any() and after[rare].any():
            # Beyond what chance gives it, chi-squared in the pool estimates the PSI that pooling hid.
            excess = _chi_squared(np.array([before[rare], after[rare]])) - (rare.sum() - 1)
            found["psi"] += max(0.0, float(excess * (1 / before.sum() + 1 / after.sum())))
            found["drifted"] = found["psi"] >= LEAST_PSI
        return found

    def _distribution(
        self,
        names: list[str],
        before: Indices,
        after: Indices,
        *,
        p_value: float | None = None,
        every_bin: bool = False,
    ) -> DistributionDrift:
        index, p_value = psi(before, after), homogeneity(before, after) if p_value is None else p_value
        shares = zip(names, (before / before.sum()).tolist(), (after / after.sum()).tolist(), strict=True)
        return {
            "n": int(after.sum()),
            "psi": index,
            "p_value": p_value,
            "drifted": index >= LEAST_PSI and p_value < self._level,
            "bins": [
                {"name": name, "reference": old, "share": new} for name, old, new in shares if old or new or every_bin
            ],
        }

    def _rate(self, before: int, reference_n: int, after: int, count: int, direction: int = 0) -> DriftRate:
        """`direction` is 1 or -1 if only a rise or only a fall is bad news."""
        old, new = float(before / reference_n) if reference_n else None, float(after / count)
        drifted = (
            old is not None
            and ((new - old) * direction if direction else abs(new - old)) >= _LEAST_RATE_CHANGE
            and _odds_moved(old, new)
            and float(share_p_values(before, reference_n, after, count)) < self._level
        )
        return {"n": int(count), "reference": old, "share": new, "drifted": drifted}

    def _warnings(self, new: Counts) -> Iterator[str]:
        count, answered = int(new[ROWS][0]), int(new[AGREEMENT].sum())
        if min(count, self._reference[ROWS][0]) < FEW_ROWS:
            yield f"With fewer than {FEW_ROWS} rows on one side, only a large change can be told from chance."
        if 0 < answered < count:
            rows = counted(count - answered, "row")
            yield f"The black box's answer is not known for {rows}: there, only the features are counted."
        if np.count_nonzero(new[DECISIONS]) == 1 and self._decisions(new)["drifted"]:
            label = (self.tree.classes or [])[int(new[DECISIONS].argmax())]
            yield (
                f"Every row is '{label}'. If they were chosen for that, they cannot be like all the reference rows: "
                "of stored explanations, ask for that label alone."
            )


def _odds_moved(old: float, new: float) -> bool:
    low, high = sorted((old * (1 - new), new * (1 - old)))
    return high > _LEAST_ODDS_RATIO * low


def _changes(drift: Drift) -> Iterator[str]:
    if features := [_feature_words(entry) for entry in drift["features"] if entry["drifted"]]:
        yield listed(features, 5, joiner="and")
    if (output := drift["output"]) and output["drifted"]:
        yield f"the output (PSI {output['psi']:.2f})"
    if (decisions := drift["decisions"]) and decisions["drifted"]:
        most = max(decisions["bins"], key=lambda entry: entry["share"] - entry["reference"])
        yield f"the share of '{most['name']}' ({_from_to(most['reference'], most['share'])})"
    if (reasons := drift["reasons"]) and reasons["drifted"]:
        yield f"the mix of reasons (PSI {reasons['psi']:.2f})"
    if (agreement := drift["agreement"]) and agreement["drifted"]:
        yield f"the tree's agreement ({_from_to(agreement['reference'], agreement['share'])})"


def _feature_words(entry: FeatureDrift) -> str:
    rates = {"missing": entry["missing"], "unseen": entry["unseen"]}
    moved = [
        f", {name} {_from_to(rate['reference'], rate['share'])}" for name, rate in rates.items() if rate["drifted"]
    ]
    return f"{entry['feature']} (PSI {entry['psi']:.2f}{''.join(moved)})"


def _from_to(old: float | None, new: float | None) -> str:
    return f"from {percent(old or 0, in_prose=True)} to {percent(new or 0, in_prose=True)}"


def _summary(count: int, reference_n: int, changes: list[str]) -> str:
    if not (count and reference_n):
        return _NO_ROWS if not count else "The reference has no rows of this class to compare with."
    rows = f"{counted(count, 'row')}, against {counted(reference_n, 'reference row')}"
    return f"Drift was found in {rows}: {'; '.join(changes)}." if changes else f"No drift was found in {rows}."
