"""A frozen version, as an evaluation or a diff needs it."""

from dataclasses import dataclass

from treestill._blackbox.signature import BlackBox
from treestill._config import Config
from treestill._fidelity.metrics import Yardstick
from treestill._fidelity.shapes import FidelityReport
from treestill._tree.tree import Tree


@dataclass(frozen=True)
class Version:
    """A stored tree with its report, its resolved config and its running black box."""

    tree: Tree
    report: FidelityReport
    config: Config
    black_box: BlackBox

    @property
    def yardstick(self) -> Yardstick:
        return Yardstick(self.tree, self.report["spread"], self.report["tolerance"])
