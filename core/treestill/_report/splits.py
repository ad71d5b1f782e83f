"""What each split means, asked of the black box: the feature whose effect differs between its two sides."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import expit, logit

from treestill._base.arrays import Columns, Floats, take
from treestill._base.wording import quoted
from treestill._blackbox.signing import EXPORTERS_NAME
from treestill._report.metrics import FEW_ROWS
from treestill._report.probing import Predict, ask_what_if, curve_grid, set_to, swapped, units_of
from treestill._report.rows import Rows
from treestill._report.section_shapes import Interaction, SplitCurves, SplitMeaning, Stability
from treestill._report.stability import SIDES, AppliedSplit, applied_splits, words_for
from treestill._tables.schema import FeatureGroup
from treestill._tree.conditions import Condition, merge
from treestill._tree.frozen import FrozenTree
from treestill._tree.sharing import leaf_paths

_MOST_SPLITS, _ROWS_REACHING, _MOST_PARTNERS, _GRID_ROWS = 127, 10_000, 8, 40
_ROWS_IN_ALL, _LEAST_ROWS, _MOST_ROWS, _PAIR_ROWS = 1_500, 20, 200, 300
# An output nearer than this to its limit is taken to be this near, or its logarithm would rule every mean.
_NEAREST, _SUREST = 1e-3, 1e-6
# A difference under this share of the larger one, or of the output's spread, is called none.
_SAME, _NONE = 0.1, 0.02
_FEW_VALUES = 6
_NO_CURVES = "No feature whose values can be listed acts differently on its two sides."


@dataclass(frozen=True)
class Asker:
    """Compares the tree with `predict` on the scale where the tree's terms add up. `groups` come leading first."""

    tree: FrozenTree
    predict: Predict | None
    reference: Rows
    groups: Sequence[FeatureGroup]
    unnamed: Collection[str]

    def meanings(self, strengths: Mapping[int, float], stability: Stability | None) -> list[SplitMeaning]:
        """`strengths` are those that the fit measured. Without a black box, the sentences are about the tree."""
        reaching = self.reference.first(_ROWS_REACHING)
        splits = applied_splits(self.tree, reaching.columns, _MOST_SPLITS)
        recurs = {entry["node"]: entry["recurrence"] for entry in (stability["splits"] if stability else ())}
        count = int(np.clip(_ROWS_IN_ALL // max(len(splits), 1), _LEAST_ROWS, _MOST_ROWS))
        found = [self._meaning(split, reaching, count) for split in splits]
        for own in found:
            own["strength"], own["recurs"] = strengths.get(own["node"], own["strength"]), recurs.get(own["node"])
            if own["recurs"] is None:
                own["unavailable"]["recurs"] = "stability_runs is 0."
        return found

    def with_shares_in_tree(self, pairs: Sequence[Interaction]) -> Iterator[Interaction]:
        """Add how much of each pair the tree has, and what the pair does."""
        rows, groups = self.reference.first(_PAIR_ROWS), {group["name"]: group for group in self.groups}
        for pair in pairs:
            one, other = (swapped(rows, groups[name]["columns"], by) for by, name in enumerate(pair["features"], 1))
            found, claimed = (
                np.nan_to_num(own[0] - own[1] - own[2] + own[3]) / self._units
                for own in self._ask(rows, [{}, one, other, one | other])
            )
            left_out = ((found - claimed) ** 2).sum() / (found**2).sum() if found.any() else 0.0
            pair = pair | {"in_tree": float(max(1 - left_out, 0.0))}
            output = 1 if self.tree.task == "binary" else int((found**2).sum(axis=0).argmax())
            if words := self._pair_in_words([groups[name] for name in pair["features"]], output):
                pair["summary"] = _sentence(words)
            yield pair

    def _meaning(self, split: AppliedSplit, reaching: Rows, count: int) -> SplitMeaning:
        left, right = (words_for(Condition(split.feature).narrowed(split.split, side), self.tree) for side in SIDES)
        above = " and ".join(words_for(condition, self.tree) for condition in merge(split.path))
        lead = ("" if self.predict else "in the tree, ") + (f"among rows with {above}, " if above else "")
        meaning: SplitMeaning = {
            "node": split.node,
            "summary": f"It parts {left} from {right}, and too few rows reach it to say more.",
            "strength": None,
            "recurs": None,
            "curves": None,
            "unavailable": dict.fromkeys(("strength", "curves"), "Too few rows reach it."),
        }
        donors = [np.flatnonzero(split.rows_on(side)) for side in SIDES]
        if not all(map(len, donors)):
            return meaning
        own = next((group["columns"] for group in self.groups if split.feature in group["columns"]), [split.feature])
        node, cells = reaching.take(split.reached), {name: reaching.columns[name] for name in own}
        rows = node.first(count)
        sides = [take(cells, np.resize(side, len(rows))) for side in donors]
        partners = self._partners(split, own)
        shuffles = [{}, *(swapped(rows, group["columns"]) for group in partners)]
        # (shuffles, rows, outputs): what crossing the split does to a row. Where effects add up, no shuffle alters it.
        found, claimed = (
            np.nan_to_num(answers[1::2] - answers[::2]) / self._units
            for answers in self._ask(rows, [change | side for change in shuffles for side in sides])
        )
        shared = ((found - found[0]) * (claimed - claimed[0])).sum(axis=1)
        if self.tree.task == "binary":
            shared[:, 0] = 0
        best, output = map(int, np.unravel_index(shared.argmax(), shared.shape))
        is_mutual = np.abs(found[best] - found[0])[:, output].mean() > _NONE * self._spread[output] / 10
        if best and is_mutual:
            claim, answer = claimed[best] - claimed[0], found[best] - found[0]
            named = {left: sides[0], right: sides[1]}
            summary, meaning["curves"] = self._contrast(partners[best - 1], node, rows, named, output)
        else:
            claim, answer = claimed[0], found[0]
            output = -1 if self.tree.task == "binary" else int(np.abs(answer.mean(axis=0)).argmax())
            change = self._change_words(answer[:, output].mean() * self._units[output], output)
            summary = f"going from {left} to {right} {change}"
        no_curves = {} if meaning["curves"] else {"curves": _NO_CURVES}
        meaning |= {"summary": _sentence(lead + summary), "unavailable": no_curves}
        if self.predict is None:
            return meaning | {
                "curves": None,
                "unavailable": dict.fromkeys(("strength", "curves"), "There is no model to ask."),
            }
        return meaning | {"strength": float(np.clip((claim * answer).sum() / ((claim**2).sum() or 1.0), 0, 1))}

    def _partners(self, split: AppliedSplit, own: Collection[str]) -> list[FeatureGroup]:
        """Return the features that the tree may treat differently on the two sides."""
        names: set[str] = set()
        for path in (path for path in leaf_paths(self.tree.nodes) if split.node in path):
            below = path[path.index(split.node) + 1 :]
            terms = self.tree.nodes[path[-1]]["leaf"]["terms"]
            names |= {term["feature"] for term in terms if term.get("node", path[-1]) in below}
            names |= {self.tree.nodes[node]["split"]["feature"] for node in below[:-1]}
        return [group for group in self.groups if (names - set(own)) & set(group["columns"])][:_MOST_PARTNERS]

    def _pair_in_words(self, pair: Sequence[FeatureGroup], output: int) -> str | None:
        """Some values of the feature that has fewer stand in for the sides of a split."""
        known = self.reference.first(_ROWS_REACHING)
        grids = [(group, *curve_grid(self.tree, known, group, self.unnamed)) for group in pair]
        (fixed, donors, values), (partner, *_) = sorted(grids, key=lambda grid: len(grid[2]))
        rows, places = known.first(_GRID_ROWS), _telling(values)
        sides = {
            f"{fixed['name']} is {_spelled(values[at])}": set_to(known, fixed["columns"], donors[at], len(rows))
            for at in places[:: 1 if len(places) == len(values) else 2]
        }
        return self._contrast(partner, known, rows, sides, output)[0] if len(sides) > 1 else None

    def _contrast(
        self, partner: FeatureGroup, node: Rows, rows: Rows, sides: Mapping[str, Columns], output: int
    ) -> tuple[str, SplitCurves | None]:
        """Draw the partner's effect on the two sides where it differs most, and word that difference."""
        name, words = partner["name"], list(sides)
        vague = f"where {words[0]}, {name} has another effect than where {words[-1]}", None
        donors, values = curve_grid(self.tree, node, partner, self.unnamed)
        if len(values) < 2 or len(node) < FEW_ROWS:  # The values of a few rows could tell whose they are.
            return vague
        changes = [set_to(node, partner["columns"], at, len(rows)) | side for side in sides.values() for at in donors]
        answers = self._scores(ask_what_if(self.predict or self.tree.predict, rows, changes))[:, :, output]
        if not (whole := np.isfinite(answers).all(axis=0)).any():
            return vague
        curves, places = answers[:, whole].mean(axis=1).reshape(len(sides), -1), _telling(values)
        two = max(combinations(range(len(sides)), 2), key=lambda at: np.ptp((curves[at[0]] - curves[at[1]])[places]))
        curves, words = curves[list(two)], [words[at] for at in two]
        heights = {"log": np.exp, "log_odds": expit}.get(self._scale, np.asarray)(curves).tolist()
        drawn: SplitCurves = {"feature": name, "output": output, "values": values, "sides": words, "black_box": heights}
        gaps = (curves[1] - curves[0])[places]
        first, second = sorted([places[gaps.argmin()], places[gaps.argmax()]])
        effects = curves[:, second] - curves[:, first]
        strong = int(np.abs(effects).argmax())
        if abs(effects[0] - effects[1]) <= _SAME * abs(effects[strong]):
            return f"where {words[0]}, {name} has about the same effect as where {words[1]}", drawn
        step = f"taking {name} from {_spelled(values[first])} to {_spelled(values[second])}"
        one, other = (self._change_words(effects[side], output) for side in (strong, 1 - strong))
        return f"where {words[strong]}, {step} {one}; where {words[1 - strong]}, it {other}", drawn

    def _change_words(self, change: float, output: int) -> str:
        subject = str(self.tree.document["outputs"][output])
        if self.tree.classes:
            subject = f"the {'odds' if self._scale == 'log_odds' else 'probability'} of {quoted(subject)}"
        elif self.tree.task == "regression" and EXPORTERS_NAME.fullmatch(subject):
            subject = "the output"
        if abs(change) <= _NONE * self._spread[output] * self._units[output]:
            return f"hardly changes {subject}"
        if self._scale == "output":
            return f"{'raises' if change > 0 else 'lowers'} {subject} by {float(f'{abs(change):.3g}'):.12g}"
        return f"multiplies {subject} by {np.exp(change):.3g}"

    def _ask(self, rows: Rows, changes: Sequence[Columns]) -> list[Floats]:
        """Return the black box's (changes, rows, outputs) scores, then the tree's."""
        models = self.predict or self.tree.predict, self.tree.predict
        return [self._scores(ask_what_if(model, rows, changes)) for model in models]

    def _scores(self, outputs: Floats) -> Floats:
        if self._scale == "log":
            return np.log(np.maximum(outputs, self._floor))
        return logit(outputs.clip(self._floor, 1 - self._floor)) if self._scale == "log_odds" else outputs

    @cached_property
    def _floor(self) -> float:
        """Keep the scores within what the reference rows reach, or within `_NEAREST` of a limit that they touch."""
        outputs = self.reference.outputs
        floor = float(outputs.min() / 10 if outputs.min() > 0 else _NEAREST * outputs.mean()) or _NEAREST
        return max(floor, _SUREST) if self.tree.classes else floor

    @cached_property
    def _scale(self) -> str:
        return {"log": "log", "logistic": "log_odds", "softmax": "log_odds"}.get(self.tree.document["link"], "output")

    @cached_property
    def _units(self) -> Floats:
        return np.nan_to_num(units_of(self.tree, self._scores(self.reference.outputs)), posinf=1.0)

    @cached_property
    def _spread(self) -> Floats:
        return self._scores(self.reference.outputs).std(axis=0) / self._units


def _telling(values: Sequence[float | str]) -> list[int]:
    """Return the places of a curve's values, less the outermost of a number, which are too rare to speak for it."""
    tail = int(len(values) > _FEW_VALUES and not isinstance(values[0], str))
    return list(range(tail, len(values) - tail))


def _spelled(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
