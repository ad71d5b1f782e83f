"""What an export says of where it came from, since it is passed on without the version's page."""

from dataclasses import dataclass

from treestill._report.shapes import FidelityReport


@dataclass(frozen=True, kw_only=True)
class Stamp:
    """`weak_leaves` gives the cause of each, by the leaf's id."""

    model: str
    version: int
    tree_sha256: str
    weak_leaves: dict[int, str]

    @classmethod
    def of(cls, model: str, version: int, tree_sha256: str, report: FidelityReport) -> "Stamp":
        weak = {leaf["leaf"]: leaf["weak_reason"] or "" for leaf in report["leaves"] if leaf["weak"]}
        return cls(model=model, version=version, tree_sha256=tree_sha256, weak_leaves=weak)

    def fields(self) -> dict[str, str | int]:
        return {"model": self.model, "version": self.version, "tree_sha256": self.tree_sha256}

    def lines(self) -> list[str]:
        return [f"{self.model}, version {self.version}", f"Tree SHA-256 {self.tree_sha256}"]

    def weakness(self, leaf: int) -> dict[str, bool | str | None]:
        return {"weak": leaf in self.weak_leaves, "weak_reason": self.weak_leaves.get(leaf)}
