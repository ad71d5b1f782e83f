"""Searches for the fewest and smallest changes that get a row the wanted answer. The black box confirms each."""

from collections.abc import Iterator, Sequence

import numpy as np

from treestill._attribute.attributor import Ask, Attributor
from treestill._attribute.counterfactuals.moves import Lever, Levers, Setting
from treestill._attribute.counterfactuals.request import Counterfactual, CounterfactualRequest, Goal
from treestill._attribute.walks import Background
from treestill._base.arrays import Columns, Floats, Row
from treestill._tree.frozen import FrozenTree

# The levers that are moved, by position, and their settings.
Plan = dict[int, Setting]

_CALLS_FOR_LONE_CHANGES = 3000
_MOST_CHANGES = 8
_BEAM = 10
_SETTINGS_PER_STEP = 12
_CONFIRMED_PER_STEP = 100


class CounterfactualSearch:
    """Raises `DataError` at once for a target or a column that the version does not have."""

    def __init__(
        self, tree: FrozenTree, attributor: Attributor, request: CounterfactualRequest, background: Background | None
    ) -> None:
        self._attributor, self._count = attributor, request.count
        self._goal, self._levers = Goal.of(tree, request.target), Levers(attributor, request.mutable, background)

    def is_met(self, output: Sequence[float]) -> bool:
        return bool(self._goal.is_met(np.array([output]))[0])

    def obstacles(self, row: Row, offers: Sequence[Counterfactual]) -> list[str]:
        """An empty list reads as 'no change would do', so say what was never tried."""
        return [*self._levers.obstacles(row, bool(offers))]

    def find(self, row: Row, cells: Columns, output: Sequence[float], ask: Ask) -> list[Counterfactual]:
        """`cells` is the row as the black box takes it."""
        levers = self._levers.of(row)
        search = _RowSearch(self._attributor, self._goal, levers, cells, np.array(output), ask)
        offers: list[Counterfactual] = []
        for plan in search.plans(self._count):
            # Asked alone, as the changed row would be: in a batch, a model's last digits can differ.
            answer = search.answers([plan])
            if self._goal.is_met(answer)[0] and len(offers) < self._count:
                changes = [change for lever, setting in plan.items() for change in levers[lever].changes(setting)]
                given = answer[0].tolist()
                offers.append(
                    {"changes": changes, "black_box": {"output": given, "label": self._goal.tree.label(given)}}
                )
        return offers


class _RowSearch:
    def __init__(
        self, attributor: Attributor, goal: Goal, levers: list[Lever], cells: Columns, output: Floats, ask: Ask
    ) -> None:
        self._attributor, self._goal, self._levers = attributor, goal, levers
        self._cells, self._output, self._ask = cells, output, ask

    def plans(self, count: int) -> list[Plan]:
        """Return plans that meet the goal, the fewest changes first. None holds all the levers of another."""
        found: list[Plan] = []
        beam: list[tuple[Plan, Floats]] = [({}, self._output)]
        for size in range(1, min(len(self._levers), _MOST_CHANGES) + 1):
            tried = self._lone_changes() if size == 1 else self._extensions(beam, found)
            if not tried:
                break
            answers = self.answers(tried)
            met = self._goal.is_met(answers)
            hits = sorted((plan for plan, is_met in zip(tried, met, strict=True) if is_met), key=self._cost)
            for plan in _one_per_set(hits)[: 2 * count]:
                shrunk = self._shrunk(plan)
                if not any(other.keys() <= shrunk.keys() for other in found):
                    found = [other for other in found if not shrunk.keys() < other.keys()] + [shrunk]
            if len(found) >= count:
                break
            closest = [
                index
                for index in np.argsort(-self._goal.margin(answers), kind="stable").tolist()
                if np.isfinite(answers[index]).all()
            ]
            open_plans = {
                frozenset(tried[index]): index for index in reversed(closest) if not _covers(tried[index], found)
            }
            beam = [
                (tried[index], answers[index]) for index in closest if open_plans.get(frozenset(tried[index])) == index
            ][:_BEAM]
        return sorted(found, key=lambda plan: (len(plan), self._cost(plan)))

    def answers(self, plans: Sequence[Plan]) -> Floats:
        return self._ask(self._rows(plans))

    def _lone_changes(self) -> list[Plan]:
        """Try every setting if there are few. Otherwise an even spread of each lever's, and the proxy's favourites."""
        most = max(_CALLS_FOR_LONE_CHANGES // len(self._levers), 8)
        plans: list[Plan] = []
        for index, lever in enumerate(self._levers):
            own = [{index: setting} for setting in lever.settings]
            if len(own) > most:
                likeliest = np.argsort(-self._goal.margin(self._guesses(own, {}, self._output)), kind="stable")
                own = [own[at] for at in sorted({*likeliest[: most // 2].tolist(), *_spread(len(own), most // 2)})]
            plans += own
        return plans

    def _extensions(self, beam: list[tuple[Plan, Floats]], found: list[Plan]) -> list[Plan]:
        """Move one more lever of each plan. Return the cheapest that the proxy says will do, and the closest."""
        plans: list[Plan] = []
        margins: list[float] = []
        for plan, answer in beam:
            grown = [*self._grown(plan, found)]
            if grown:
                plans += grown
                margins += self._goal.margin(self._guesses(grown, plan, answer)).tolist()
        closest = [plans[index] for index in np.argsort(np.negative(margins), kind="stable")]
        cheapest = sorted((plan for plan, margin in zip(plans, margins, strict=True) if margin >= 0), key=self._cost)
        return (
            cheapest[:_CONFIRMED_PER_STEP] + _one_per_set(closest)[:_CONFIRMED_PER_STEP] + closest[:_CONFIRMED_PER_STEP]
        )

    def _grown(self, plan: Plan, found: list[Plan]) -> Iterator[Plan]:
        for index, lever in enumerate(self._levers):
            if index not in plan and not _covers(plan | {index: ()}, found):
                # The two ends of a number are where it most often does most.
                ends = [min(lever.settings), max(lever.settings)] if lever.decimals is not None else []
                settings = [lever.settings[at] for at in _spread(len(lever.settings), _SETTINGS_PER_STEP)]
                yield from (plan | {index: setting} for setting in dict.fromkeys([*settings, *ends]))

    def _shrunk(self, plan: Plan) -> Plan:
        """Take each change back, the dearest first, as far as the black box still meets the goal."""
        for index in sorted(plan, key=lambda index: -self._levers[index].cost(plan[index])):
            lever, without = self._levers[index], {other: plan[other] for other in plan if other != index}
            coarse = [plan | {index: setting} for setting in lever.nearer(plan[index], between=False)]
            plan = self._first_to_meet([without, *coarse] if without else coarse) or plan
            if index in plan:
                fine = [plan | {index: setting} for setting in lever.nearer(plan[index], between=True)]
                plan = self._first_to_meet(fine) or plan
        return plan

    def _first_to_meet(self, plans: list[Plan]) -> Plan | None:
        met = self._goal.is_met(self.answers(plans)) if plans else ()
        return next((plan for plan, is_met in zip(plans, met, strict=True) if is_met), None)

    def _guesses(self, plans: list[Plan], start: Plan, answer: Floats) -> Floats:
        """Return the read trees' or the proxy's outputs, shifted so that `start` gets the black box's `answer`."""
        scale, scores = self._attributor.scale, self._attributor.predict(self._rows([start, *plans]))
        return scale.outputs(scores[1:] - scores[0] + scale.scores(answer))

    def _rows(self, plans: Sequence[Plan]) -> Columns:
        columns = {name: cell.repeat(len(plans)) for name, cell in self._cells.items()}
        for row, plan in enumerate(plans):
            for index, setting in plan.items():
                for name, value in zip(self._levers[index].group["columns"], setting, strict=True):
                    columns[name][row] = value
        return columns

    def _cost(self, plan: Plan) -> float:
        return sum(self._levers[index].cost(setting) for index, setting in plan.items())


def _covers(plan: Plan, found: list[Plan]) -> bool:
    return any(other.keys() <= plan.keys() for other in found)


def _one_per_set(plans: list[Plan]) -> list[Plan]:
    """Keep the first plan for each set of levers."""
    firsts: dict[frozenset[int], Plan] = {}
    for plan in plans:
        firsts.setdefault(frozenset(plan), plan)
    return list(firsts.values())


def _spread(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()
