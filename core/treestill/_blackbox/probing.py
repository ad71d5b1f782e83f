"""Runs sample rows through an ONNX model, to see which outputs and inputs matter, and whether rows are independent."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from treestill._base.arrays import Columns, Mask, take
from treestill._base.errors import DataError, ModelError
from treestill._base.wording import telling
from treestill._blackbox.description import Description, OutputDescription, output_of, split_choice
from treestill._blackbox.onnx_box import Feeder, Outputs
from treestill._tables.column import Table

# ML.NET gives out every column of its pipeline, as "<column>.output", and always calls its predictions these.
_ML_NET_LABEL, _ML_NET_SCORES = "PredictedLabel.output", ("Probability.output", "Score.output")
_SAMPLE_ROWS = 2000
_ROWS_RUN_ALONE = 5


@dataclass(frozen=True)
class Needs:
    outputs: list[str]
    inputs: Collection[str]


def needs_of(description: Description, choices: Sequence[str] | None) -> Needs:
    """Beside chosen outputs, keep those that need no other input: a label names the classes of its scores."""
    outputs = {output["name"]: output for output in description["outputs"]}
    candidates = _predictions(description["outputs"])
    chosen = [output_of(choice, outputs) for choice in choices or ()]
    if not chosen or not set(chosen) <= outputs.keys():
        chosen = [*candidates, *(name for name in chosen if name in outputs)]
    inputs = {source for name in chosen for source in outputs[name]["sources"]}
    inputs = inputs or {each["name"] for each in description["inputs"]}
    kept = {*chosen, *(name for name in candidates if inputs.issuperset(outputs[name]["sources"]))}
    return Needs([name for name in outputs if name in kept], inputs)


def _predictions(outputs: Sequence[OutputDescription]) -> list[str]:
    names = [output["name"] for output in outputs]
    if scores := [name for name in _ML_NET_SCORES if name in names]:
        return [name for name in names if name in (_ML_NET_LABEL, scores[0])]
    return [output["name"] for output in outputs if not output["is_echo"]] or names


def sample_rows(table: Table, usable: Mask) -> Columns:
    """Return rows spread over the whole table, which may be sorted."""
    rows = np.flatnonzero(usable if table.infinite is None else usable & ~table.infinite)
    if not len(rows):
        why = telling(" ".join(table.warnings), "Each has a level that its encoder refuses, a gap, or an infinity.")
        raise DataError(f"The model cannot take any row of the table. {why}".rstrip())
    return take(table.columns, rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE_ROWS)).astype(np.intp)])


@dataclass
class Probe:
    """`feeder` makes a feeder that runs rows one by one, or not."""

    feeder: Callable[[bool], Feeder]
    rows: Columns
    names: Collection[str]  # What the feeder asks for.
    row_by_row: bool = False

    def outputs(self) -> Outputs:
        """Return the outputs that have an answer for each row, and the parts of those that have one for each label."""
        try:
            outputs = self.feeder(False).run(self.rows)[1]
        except ModelError as error:
            if error.code != "model_failed":
                raise
            outputs = {}
        if outputs.keys().isdisjoint(
            self.names
        ):  # A graph that was traced on one row can declare a free batch size and not have one.
            self.row_by_row = True
            outputs = self.feeder(True).run(self.rows)[1]
        if not outputs:
            raise ModelError(
                "None of the model's outputs is a tensor with a label or a few numbers for each row. "
                "Export it with its prediction as such an output."
            )
        return outputs

    def mixes_rows(self, outputs: Outputs, choices: list[str]) -> bool:
        """Tell whether a row's answer depends on the others in its batch. Refuse answers that are random."""
        names = [split_choice(choice, outputs)[0] for choice in choices]
        again = self.feeder(self.row_by_row).run(self.rows)[1]
        if not all(_same(outputs[name], again.get(name), 0) for name in names):
            raise ModelError(
                "The model gives different answers to the same rows, so no explanation could be checked. Export it "
                "without random operators: in PyTorch, call model.eval() first, which turns dropout off."
            )
        if self.row_by_row:
            return False
        first = slice(_ROWS_RUN_ALONE)
        alone = self.feeder(True).run(take(self.rows, first))[1]
        return not all(_same(outputs[name][first], alone.get(name), _allowance(outputs[name])) for name in names)


def _allowance(values: np.ndarray) -> float:
    if values.dtype.kind != "f":
        return 0
    return 100 * float(np.finfo(values.dtype).eps) * float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _same(left: np.ndarray, right: np.ndarray | None, allowance: float) -> bool:
    if right is None or left.shape != right.shape:
        return False
    if left.dtype.kind != "f":
        return np.array_equal(left, right)
    return np.allclose(left, right, rtol=0, atol=allowance, equal_nan=True)
