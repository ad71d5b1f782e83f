"""The settings of a distillation, shared by the estimators, `distill` and the HTTP API."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from treestill._base.errors import ConfigError, ModelError
from treestill._base.sent_document import SentDocument

Algorithm = Literal["auto", "slim", "guide", "mob", "ctree", "additive", "cart"]
LeafKind = Literal["constant", "linear", "ridge", "lasso", "polynomial", "spline", "gam", "sparse"]
Reading = Literal["values", "labels", "probabilities", "positive_probability", "positive_logit", "logits"]
Count = Annotated[int, Field(ge=1, le=10**9)]
READING_WORDS: dict[Reading, str] = {
    "probabilities": "class probabilities",
    "positive_probability": "the probability of the second of two classes",
    "values": "regression values",
    "logits": "class logits",
    "positive_logit": "the logit of the second of two classes",
    "labels": "class labels",
}

AUTO_SYNTHETIC_ROWS = 60_000
DEFAULT_SIZE = 40
MOST_ATTRIBUTION_CALLS = 65_536
_NAME_LISTS = (
    "split_features",
    "leaf_features",
    "categorical",
    "group_by",
    "outputs",
    "prohibited",
    "score_columns",
    "production_scores",
)
_PUBLISHED_DEFAULTS = {"leaf": "linear", "max_depth": 6, "min_samples_leaf": 50, "synthetic_rows": 0}
_OWN_DEFAULTS: dict[str, dict[str, Any]] = {
    "auto": {"leaf": "sparse", "synthetic_rows": AUTO_SYNTHETIC_ROWS},
    "cart": {"leaf": "constant"},
    "additive": {"leaf": "constant", "max_depth": None, "min_samples_leaf": 6},
}


class Config(SentDocument):
    """Every key is optional. Null means the chosen algorithm's own default."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    algorithm: Algorithm = "auto"
    leaf: LeafKind | None = Field(None, description="The model in each leaf.")
    max_size: Count | None = Field(
        None,
        description=f"auto: most splits plus terms, a shared term counted once. Up to {DEFAULT_SIZE} by default, "
        "unless max_leaves or max_terms is given.",
    )
    keep_shape: bool = Field(False, description="auto: keep the base's splits and terms where that costs little.")
    link: Literal["log", "identity"] | None = Field(
        None, description="Regression: 'log' if the formula gives the output's logarithm. auto infers it."
    )
    max_leaves: Count | None = None
    max_terms: Annotated[int, Field(ge=0, le=10**9)] | None = Field(None, description="Most terms in one leaf.")
    max_depth: Annotated[int, Field(ge=0, le=10**9)] | None = Field(None, description="Edges from the root.")
    min_samples_leaf: Count | None = Field(None, description="Fewest real rows in a leaf.")
    gamma: float = Field(0.05, ge=0, description="SLIM, GUIDE: least gain, as a share of the parent split's.")
    alpha: float = Field(0.05, gt=0, le=1, description="MOB, CTree: significance level.")
    r2_stop: float = Field(1.0, gt=0, le=1, description="SLIM, GUIDE: a node with this R² is a leaf.")
    max_df: Count | None = Field(None, description="Lasso and polynomial leaves: most non-zero slopes.")
    pruning: Literal["gamma", "cost_complexity"] = Field("gamma", description="How SLIM and GUIDE choose a size.")
    min_samples_split: Count = Field(8, description="Additive trees: a node this small is a leaf.")
    max_stumps: Count = Field(5, description="Additive trees: most stumps in one leaf.")
    split_features: list[str] | None = None
    leaf_features: list[str] | None = None
    categorical: list[str] | None = Field(None, description="Number columns to treat as categories.")

    holdout: float = Field(0.2, ge=0, lt=1, description="Share of rows kept for measuring only.")
    max_rows: Count = Field(1_000_000, description="A larger table is fitted on a seeded sample of this size.")
    synthetic_rows: Annotated[int, Field(ge=0, le=2_000_000)] | None = None
    stability_runs: int = Field(5, ge=0, le=100)
    seed: int = Field(0, ge=0, lt=2**32)
    cutoff: float = Field(0.5, gt=0, lt=1, description="Binary: the second class is chosen above this probability.")
    tolerance: Annotated[float, Field(ge=0)] | None = Field(None, description="Regression: largest gap that agrees.")
    group_by: list[str] | None = Field(None, description="Columns whose groups get their own fidelity figures.")
    target: str | None = Field(None, description="The column with the true outcome, to report accuracy.")
    weight: str | None = Field(None, description="A column that weighs each row in the figures against the truth.")
    exposure: str | None = Field(None, description="A column. The model gives a rate, and target is a total over it.")
    prohibited: list[str] | None = Field(None, description="Columns that the black box must not rely on.")
    expected_directions: dict[str, Literal["up", "down"]] | None = Field(
        None, description="How the output (binary: the second class) should move as each of these columns rises."
    )

    attribution_calls: Annotated[int, Field(ge=0, le=MOST_ATTRIBUTION_CALLS)] | None = Field(
        None, description="Black-box rows that an explanation may spend. 0 uses the proxy alone."
    )
    attribution_scale: Literal["output", "log_odds", "log"] = "output"
    against: str | int | None = Field(None, description="Compare with the reference rows that get this class.")
    feature_groups: dict[str, list[str]] | None = Field(
        None, description="Columns to treat as one feature. By default, the one-hot sets that are found."
    )
    proxy_rows: Annotated[int, Field(ge=0, le=2_000_000)] | None = Field(
        None, description="Rows that the black box labels for the proxy. With 0 there are no attributions."
    )

    score_columns: list[str] | None = Field(
        None, min_length=1, description="The table's columns that hold the model's outputs, in place of a model file."
    )
    production_scores: list[str] | None = Field(
        None, min_length=1, description="Columns with the outputs that production gave. The model must reproduce them."
    )
    confirmed_export: str | None = Field(None, description="The SHA-256 of a file that is in use, though it is broken.")
    inputs: dict[str, list[str]] | None = Field(None, description="The columns that feed each ONNX input.")
    levels: dict[str, list[str]] | None = Field(
        None, description="For a column that the model takes as codes, its levels in the order of those, from 0."
    )
    outputs: list[str] | None = Field(None, description="The ONNX outputs to explain.")
    reading: Reading | None = Field(None, description="What the outputs mean.")
    classes: list[str] | list[int] | None = None
    encoding: str | None = Field(None, description="The encoding of a text table, if it is not UTF-8.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of a text table.")
    sheet: str | None = Field(None, description="The worksheet to read from a workbook.")

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> Self:
        """Validate `settings`, raising `ConfigError` with every fault named."""
        try:
            return cls.model_validate({key: _plain(value) for key, value in settings.items()})
        except ValidationError as error:
            raise ConfigError(" ".join(dict.fromkeys(map(_describe, error.errors())))) from None

    @property
    def outcome_columns(self) -> list[str]:
        """The columns that the figures against the truth are made from."""
        return [name for name in (self.target, self.weight, self.exposure) if name is not None] if self.target else []

    def resolved(self) -> Self:
        """Return a copy with the algorithm's defaults written out."""
        defaults = _PUBLISHED_DEFAULTS | _OWN_DEFAULTS.get(self.algorithm, {})
        if self.score_columns:
            defaults |= {"synthetic_rows": 0, "proxy_rows": 0}
        return self.model_copy(update={key: value for key, value in defaults.items() if getattr(self, key) is None})

    @model_validator(mode="before")
    @classmethod
    def _read_leniently(cls, settings: Any) -> Any:
        """Null is the default, 3.0 is 3 as it is in JSON, and a lone column needs no list."""
        if not isinstance(settings, dict):
            return settings
        given = {key: value for key, value in settings.items() if value is not None or key not in cls.model_fields}
        if isinstance(inputs := given.get("inputs"), dict):
            given["inputs"] = {name: _as_list(columns) for name, columns in inputs.items()}
        if isinstance(levels := given.get("levels"), dict):
            given["levels"] = {
                name: [str(each) if type(each) is int else each for each in own] if isinstance(own, list) else own
                for name, own in levels.items()
            }
        return {key: _as_list(value) if key in _NAME_LISTS else _whole(value) for key, value in given.items()}

    @model_validator(mode="after")
    def _refuse_senseless_combinations(self) -> Self:
        name = self.algorithm
        if name in ("cart", "additive") and self.leaf not in (None, "constant"):
            raise ValueError(
                f"Algorithm '{name}' has its own leaves, so leaf '{self.leaf}' cannot go with it: use 'slim'."
            )
        if name in ("mob", "ctree") and self.synthetic_rows:
            raise ValueError(f"The tests of '{name}' assume real, independent rows: remove synthetic_rows.")
        if name == "additive" and self.synthetic_rows:
            raise ValueError("The rules of 'additive' count real rows: remove synthetic_rows.")
        if self.pruning == "cost_complexity" and name not in ("slim", "guide"):
            raise ValueError(f"Pruning 'cost_complexity' is for 'slim' and 'guide', not for algorithm '{name}'.")
        if (self.max_size is not None or self.keep_shape) and (name != "auto" or self.leaf not in (None, "sparse")):
            key = "keep_shape" if self.keep_shape else "max_size"
            raise ValueError(f"{key} is for algorithm 'auto' with its own sparse leaves: remove it.")
        if self.link == "log" and name == "additive":
            raise ValueError("The stumps of 'additive' average the outputs themselves: remove link.")
        if self.max_df is not None and self.leaf not in ("lasso", "polynomial"):
            leaf = self.resolved().leaf
            raise ValueError(f"max_df caps 'lasso' and 'polynomial' leaves, not '{leaf}' ones: use max_terms.")
        return self

    @model_validator(mode="after")
    def _refuse_what_needs_a_model(self) -> Self:
        if not self.score_columns:
            return self
        if len(set(self.score_columns)) < len(self.score_columns):
            raise ValueError("Config key 'score_columns' must name each column once.")
        asked = {
            key: getattr(self, key)
            for key in ("synthetic_rows", "proxy_rows", "attribution_calls", "production_scores")
        }
        asked |= {"against": self.against is not None, "attribution_scale": self.attribution_scale != "output"}
        if key := next((key for key, is_asked in asked.items() if is_asked), None):
            raise ValueError(f"{key} needs a model to ask, and with score_columns there is none: remove it.")
        return self


def check_model_or_scores(has_model: bool, config: Config) -> None:
    """A black box's answers come from one of the two."""
    if has_model and config.score_columns:
        raise ConfigError(
            "There is both a model and the config key 'score_columns', which stands in for one. "
            "Leave out the model, or give a config without that key."
        )
    if not has_model and not config.score_columns:
        raise ModelError(
            "There is no model. Give one, or name the table's columns that hold its outputs in the config key "
            "'score_columns'."
        )


def _plain(value: Any) -> Any:
    """Turn the NumPy numbers and tuples of parameter grids into what JSON would hold."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value


def _as_list(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _describe(fault: ErrorDetails) -> str:
    if not fault["loc"]:
        return fault["msg"].removeprefix("Value error, ")
    key = str(fault["loc"][0])
    if key == "classes":
        return "Config key 'classes' must be a list of strings, or a list of whole numbers."
    if key == "against":
        return "Config key 'against' must be one class: a string or a whole number."
    if fault["type"] != "extra_forbidden":
        return f"Config key '{key}': {fault['msg']}, not {fault['input']!r:.60}."
    nearest = difflib.get_close_matches(key, Config.model_fields, n=1)
    cure = f"Did you mean '{nearest[0]}'?" if nearest else f"The keys are: {', '.join(Config.model_fields)}."
    return f"Unknown config key '{key:.60}'. {cure}"
