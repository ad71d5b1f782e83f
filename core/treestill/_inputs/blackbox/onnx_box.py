"""An ONNX model as a black box."""

import numpy as np

from treestill._base.arrays import Columns, Floats
from treestill._base.limits import Limits
from treestill._inputs.blackbox.answers import AnswerReader
from treestill._inputs.blackbox.feeding import Feeder
from treestill._inputs.blackbox.process import ModelProcess, ModelSource
from treestill._inputs.blackbox.signature import BlackBox, Signature


class OnnxBox(BlackBox):
    def __init__(self, process: ModelProcess, signature: Signature) -> None:
        self.signature = signature
        self._process = process
        self._answers = AnswerReader(signature)
        outputs = [*signature.outputs, *signature.checked_outputs]
        self._feeder = Feeder(process, signature.columns, signature.inputs, outputs, signature.row_by_row)

    def predict(self, columns: Columns) -> Floats:
        usable, outputs = self._feeder.run(columns)
        if outputs and usable.all():
            return self._answers.read(outputs)
        answers = np.full((len(usable), len(self.signature.output_names)), np.nan)
        if outputs:
            answers[usable] = self._answers.read(outputs)
        return answers

    def close(self) -> None:
        self._process.close()


def reopen(model: ModelSource | None, signature: Signature, limits: Limits) -> BlackBox:
    """Return the black box of a model whose signature is known. Its process starts with the first query."""
    if model is None:
        from treestill._inputs.blackbox.scored_box import ScoredBox  # It loads pandas, which serving does without.

        return ScoredBox(signature)
    return OnnxBox(ModelProcess(model, limits), signature)
