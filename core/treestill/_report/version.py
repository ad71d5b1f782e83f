"""A frozen version, as an evaluation or a diff needs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from treestill._base.config import Config
from treestill._blackbox.signature import BlackBox
from treestill._report.copies import Repeats
from treestill._report.metrics import Yardstick
from treestill._report.shapes import FidelityReport
from treestill._tree.frozen import FrozenTree


@dataclass(frozen=True)
class RunningVersion:
    """A stored tree with its report, its resolved config and its running black box.

    `fitted` has the rows that the tree was fitted to, or says why they are no longer known. `scored_tables` are
    those that a version with no model file was made from, and are all that is known of its answers.
    """

    tree: FrozenTree
    report: FidelityReport
    config: Config
    black_box: BlackBox
    fitted: Repeats | str | None = None
    scored_tables: Sequence[Any] = ()

    @property
    def can_be_asked(self) -> bool:
        return not self.black_box.signature.score_columns

    @property
    def yardstick(self) -> Yardstick:
        return Yardstick(self.tree, self.report["spread"], self.report["tolerance"])
