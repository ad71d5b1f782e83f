"""What the child process reports about a model. These cross the pipe as JSON."""

import re
from collections.abc import Collection
from typing import NotRequired, TypedDict

Classes = list[str] | list[int]
CONVERSION_KEY = "treestill.conversion"
_ONE_COLUMN = re.compile(r"(.*)\[(\d{1,6})\]", re.DOTALL)
_ONE_PART = re.compile(r"(.*)\.(\d{1,6})", re.DOTALL)


class Usage(TypedDict, total=False):
    """What the graph does with one column of an input."""

    levels: list[str]
    strict: bool  # Its encoder fails on any other level.
    missing_text: str  # What its imputer replaces.
    free_text: bool
    codes: list[int]  # What its trees test it for equality with.
    cuts: list[float]  # An even sample of its trees' thresholds, in order and in its own unit.
    scaling: list[float]  # The value that its scaler turns into 0, and the step that it turns into 1.
    fill: float  # What its imputer puts in.
    idle: bool  # Nothing reads it.


class InputDescription(TypedDict):
    name: str
    dtype: str  # NumPy's name for it; "object" is text.
    shape: list[int | None]  # None is a free dimension.
    usage: dict[str, Usage]  # By position in the input.
    dictionary: NotRequired[str]  # The model's real input, where this is only one key of a dictionary.


class OutputDescription(TypedDict):
    name: str
    last_operator: str  # Ignoring those that only reshape or cast.
    classes: Classes | None
    sources: list[str]  # The inputs that can reach it.
    is_echo: bool  # It only repeats them.


class Description(TypedDict):
    inputs: list[InputDescription]
    outputs: list[OutputDescription]
    classes: Classes | None  # From a ZipMap, a classifier node, or an output that lists them.
    is_regressor: bool  # The file says so, so that a lone output is no logit.
    export_faults: list[str]  # Where the file is known to differ from its original.
    score_faults: list[str]  # The same, where its labels are still right.
    conversion: str | None  # What `convert` recorded in it, as JSON.


def row_width(shape: list[int | None]) -> int | None:
    """Return how many columns an input takes, or None if it takes any number."""
    return next((size for size in shape[1:] if size != 1), 1)


def split_choice(choice: str, outputs: Collection[str]) -> tuple[str, int | None]:
    """Read "scores" as that whole output, and "scores[1]" as its second column."""
    match = None if choice in outputs else _ONE_COLUMN.fullmatch(choice)
    return (match[1], int(match[2])) if match else (choice, None)


def split_part(name: str, outputs: Collection[str]) -> tuple[str, int | None]:
    """Read "scores.1" as the second label's part of an output that has one part for each of several labels."""
    match = None if name in outputs else _ONE_PART.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, None)


def output_of(choice: str, outputs: Collection[str]) -> str:
    """Return the model's own name for the output that a choice is of."""
    return split_part(split_choice(choice, outputs)[0], outputs)[0]
