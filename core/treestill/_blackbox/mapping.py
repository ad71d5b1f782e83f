"""Decides which columns of a table feed each input of a model."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from treestill._base.config import Config
from treestill._base.errors import ConfigError, DataError, proposing
from treestill._base.wording import counted, listed, pasteable, quoted
from treestill._blackbox.description import InputDescription, Usage, row_width
from treestill._blackbox.ordering import Order, Orders, Verdict, in_turn
from treestill._blackbox.signature import ColumnOrder, Signature
from treestill._tables.column import Column, ColumnType
from treestill._tables.names import absent_columns, exported_name, match_names, suggestion
from treestill._tables.numbers import NumberCells
from treestill._tables.raw import RawTable
from treestill._tables.reading import find_named, infer_column
from treestill._tables.spellings import LARGEST_EXACT_INTEGER

_ALWAYS_AN_INDEX = re.compile(r"Unnamed: \d+|__index_level_\d+__|\.\.\.1")
_PERHAPS_AN_INDEX = re.compile(r"index|idx|level_0|row|row ?_?(names?|number|no|id)|#", re.IGNORECASE)
_BLANK = "COLUMN"
_NO_HEADER = (
    "The table seems to have no header. If its first row does name the columns, with numbers such as years, list those "
    "names under the config key 'inputs'."
)
_TYPES: dict[str, ColumnType] = {"f": "float", "i": "integer", "u": "integer", "b": "boolean", "O": "text"}


@dataclass
class Mapping:
    inputs: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    unused: dict[str, list[str]] = field(default_factory=dict)
    order: ColumnOrder = "names"

    def used(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.inputs.values() for name in names))


def expected_names(inputs: Sequence[InputDescription], config: Config) -> list[str]:
    """Return the names that a header is likely to hold."""
    given = config.inputs or {}
    named = [each["name"] for each in inputs if each["name"] not in given and row_width(each["shape"]) in (1, None)]
    return [*named, *(name for names in given.values() for name in names)]


def map_inputs(
    inputs: Sequence[InputDescription],
    needed: Collection[str],
    raw: RawTable,
    config: Config,
    extra: Collection[str],
    earlier: Signature | None = None,
) -> Mapping:
    """An input that is not `needed` still claims its column if the table has it, so that no other is fed that."""
    try:
        mapping = _map(inputs, raw, config, extra, earlier)
    except (ConfigError, DataError):
        others = [each["name"] for each in inputs if each["name"] not in needed]
        if not others:
            raise
        present = {*needed, *(config.inputs or ()), *match_names(others, raw.names, exported=True)}
        mapping = _map([each for each in inputs if each["name"] in present], raw, config, extra, earlier)
    mapping.unused = {
        each["name"]: mapping.inputs.pop(each["name"], []) for each in inputs if each["name"] not in needed
    }
    return mapping


def _map(
    inputs: Sequence[InputDescription], raw: RawTable, config: Config, extra: Collection[str], earlier: Signature | None
) -> Mapping:
    """Use the config first, then the inputs' names, then an earlier version's order or the table's."""
    mapping = Mapping(_configured(inputs, raw, config), order="config" if config.inputs else "names")
    _check_configured(inputs, mapping.inputs, raw, config)
    _map_by_name(mapping, inputs, raw)
    if unmapped := [each for each in inputs if each["name"] not in mapping.inputs]:
        _map_by_order(mapping, unmapped, raw, config, extra, earlier, is_sole=len(inputs) == 1)
    mapping.inputs = {each["name"]: mapping.inputs[each["name"]] for each in inputs}
    return mapping


def _check_configured(inputs: Sequence[InputDescription], given: Order, raw: RawTable, config: Config) -> None:
    """The config has the last word, unless the graph leaves no doubt that its columns go in another order."""
    for name, columns in given.items():
        if len(set(columns)) < len(columns):
            twice = next(column for column in columns if columns.count(column) > 1)
            raise ConfigError(f"Config key 'inputs' lists {quoted(twice)} twice for input {quoted(name)}.")
        if len(columns) > 1:
            order, orders = {name: columns}, Orders(inputs, {name: len(columns)}, columns, raw, config)
            if orders.is_absurd(order):
                raise _contradicted(orders, order, "The order in the config key 'inputs'", config)


def _width(described: InputDescription, is_sole: bool) -> int | None:
    shape = described["shape"]
    return shape[0] if is_sole and len(shape) == 1 and shape[0] else row_width(shape)  # [5] may be a row of five.


def _configured(inputs: Sequence[InputDescription], raw: RawTable, config: Config) -> dict[str, list[str]]:
    by_name = {each["name"]: each for each in inputs}
    for name, columns in (config.inputs or {}).items():
        if name not in by_name:
            raise ConfigError(
                f"Config key 'inputs': the model has no input {quoted(name)}.{suggestion(name, by_name)} "
                f"Its inputs are {listed(by_name)}."
            )
        width = _width(by_name[name], len(inputs) == 1)
        if not columns or (width is not None and len(columns) not in (width, row_width(by_name[name]["shape"]))):
            raise ConfigError(
                f"Config key 'inputs': input {quoted(name)} takes {counted(width or 1, 'column')}, not {len(columns)}."
            )
    return {name: find_named("inputs", columns, raw) for name, columns in (config.inputs or {}).items()}


def _map_by_name(mapping: Mapping, inputs: Sequence[InputDescription], raw: RawTable) -> None:
    unmapped = [each for each in inputs if each["name"] not in mapping.inputs]
    names = [each["name"] for each in unmapped if row_width(each["shape"]) == 1]
    if len(inputs) > 1 or inputs[0]["dtype"] == "object":
        names += [each["name"] for each in unmapped if row_width(each["shape"]) is None]
    _refuse_collisions(names, raw.names)
    found = match_names(names, raw.names, exported=True)
    _refuse_reuse(mapping.inputs | {name: [column] for name, column in found.items()})
    mapping.inputs |= {name: [column] for name, column in found.items()}
    loose = [(name, column) for name, column in found.items() if name not in (column, exported_name(column))]
    if loose:
        pairs = ", ".join(f"{quoted(column)} feeds {quoted(name)}" for name, column in loose[:30])
        mapping.warnings.append(f"Some columns were matched to inputs by ignoring case and punctuation: {pairs}.")


def _refuse_reuse(fed: Order) -> None:
    """A column that stands in for a missing one must not be another input's too."""
    single = [(name, columns[0]) for name, columns in fed.items() if len(columns) == 1]
    first: dict[str, str] = {}
    for name, column in single:
        if (other := first.setdefault(column, name)) != name:
            raise ConfigError(
                f"Config key 'inputs': column {quoted(column)} would feed both {quoted(other)} and {quoted(name)}. "
                "Give each input its own column. If they do take the same values, add a copy of it."
            )


def _refuse_collisions(inputs: Sequence[str], columns: Sequence[str]) -> None:
    """skl2onnx numbers the names that its rewriting makes equal, in an order that the file does not record."""
    rewritten: dict[str, list[str]] = {}
    for column in columns:
        rewritten.setdefault(exported_name(column), []).append(column)
    for name in inputs:
        if len(rivals := rewritten.get(name, [])) > 1:
            numbered = [other for other in inputs if re.fullmatch(rf"{re.escape(name)}\d+", other)]
            numbered = [other for other in numbered if other not in rewritten]
            if numbered or name not in rivals:
                example = {each: [rival] for each, rival in zip([name, *numbered], rivals, strict=False)}
                raise ConfigError(
                    f"The exporter rewrites each of the columns {listed(rivals)} as {quoted(name)}. Say which feeds "
                    "which input.",
                    "needs_hint",
                    **proposing({"inputs": example}, offered=rivals),
                )


def possible_features(raw: RawTable) -> list[str]:
    """Return the table's columns without its row labels."""
    return [name for name in raw.names if name not in raw.index_names and not _ALWAYS_AN_INDEX.fullmatch(name)]


def _map_by_order(
    mapping: Mapping,
    unmapped: list[InputDescription],
    raw: RawTable,
    config: Config,
    extra: Collection[str],
    earlier: Signature | None,
    is_sole: bool,
) -> None:
    free, without_index, without_extra = _free_columns(raw, set(mapping.used()), extra)
    widths = {each["name"]: _width(each, is_sole) for each in unmapped}
    named = [name for name, width in widths.items() if width == 1]
    if named and not raw.headerless and not (is_sole and len(without_extra) == 1):
        raise _absent(named, raw, mapping, extra)
    choices = [without_extra] if None in widths.values() else [free, without_index, without_extra]
    own = next(filter(None, (_share_out(columns, unmapped, widths, raw) for columns in choices)), None)
    inherited = earlier and _inherited(earlier, widths, free, own)
    candidates = [order for order in (inherited, own) if order]
    if not candidates:
        sizes = {name: width or 1 for name, width in widths.items()}
        pool = without_extra if len(without_extra) >= sum(sizes.values()) else free
        can_tell = None not in widths.values() and len(pool) >= sum(sizes.values())
        raise _ask(widths, free, Orders(unmapped, sizes, pool, raw, config).known(_BLANK) if can_tell else {})

    def judged(order: Order) -> tuple[Verdict, Order, Orders]:
        columns = [column for names in order.values() for column in names]
        orders = Orders(unmapped, {name: len(names) for name, names in order.items()}, columns, raw, config)
        return orders.judge(order), order, orders

    verdict, order, orders = max(
        map(judged, candidates[:1] if inherited == own else candidates), key=lambda one: one[0]
    )
    whose = "The earlier version's order of columns" if order is inherited else "The table's order of columns"
    if verdict is Verdict.CONTRADICTED:
        raise _contradicted(orders, order, whose, config)
    mapping.inputs |= order
    is_vouched_for = earlier and order is inherited and earlier.column_order not in (None, "guess")
    if verdict is Verdict.CONFIRMED:
        mapping.order = "graph"
    elif is_vouched_for:
        mapping.order = "earlier_version"
    else:
        mapping.order = "guess"
        mapping.warnings.append(
            f"The model does not name its columns. {whose} was taken, which nothing confirms, so this version "
            "passes no gate and is not promoted. Check it against the order of training, and confirm it with the "
            f"config {pasteable(inputs=order)}"
        )
    if raw.headerless and not raw.is_array:
        mapping.warnings.append(_NO_HEADER)


def _inherited(earlier: Signature, widths: dict[str, int | None], free: list[str], own: Order | None) -> Order | None:
    """Return the earlier version's columns for these inputs, under the table's names, if it has them all."""
    before = earlier.inputs
    if len(before) == len(widths) == 1:  # Another exporter gives the one input another name.
        before = dict(zip(widths, before.values(), strict=True))
    columns = [column for name in widths for column in before.get(name, ())]
    found = match_names(dict.fromkeys(columns), free)
    sizes = {name: width or len((own or {}).get(name, ())) for name, width in widths.items()}
    if len(found) < len(columns) or any(name not in before or len(before[name]) != sizes[name] for name in widths):
        return None
    return {name: [found[column] for column in before[name]] for name in widths}


def _contradicted(orders: Orders, given: Order, whose: str, config: Config) -> ConfigError:
    known, likeliest = orders.known(_BLANK, given), orders.likeliest(given)
    columns = [column for names in likeliest.values() for column in names]
    unknown = [column for column in columns if all(column not in names for names in known.values())]
    advice = f"It cannot tell where {listed(unknown)} go: fill them in." if unknown else "One order fits."
    return ConfigError(
        f"{whose} does not fit the ranges that the model's thresholds, scalers and encoders show. Its columns are "
        f"{listed(columns, 100)}. {advice}",
        "needs_hint",
        **proposing({"inputs": (config.inputs or {}) | known}, offered=columns),
    )


def _free_columns(raw: RawTable, taken: Collection[str], extra: Collection[str]) -> list[list[str]]:
    """Return them all, then without a likely index, then without the `extra` columns too."""
    free = [name for name in possible_features(raw) if name not in taken]
    without_index = free[1:] if free and _may_be_an_index(free[0], raw) else free
    return [free, without_index, [name for name in without_index if name not in extra]]


def _may_be_an_index(name: str, raw: RawTable) -> bool:
    if name.lower() not in ("id", "no", "no.", "nr"):
        return bool(_PERHAPS_AN_INDEX.fullmatch(name))
    cells = NumberCells(raw.load([name]).cells[name])
    return cells.is_plain and cells.numbers[0] in (0, 1) and bool((np.diff(cells.numbers) == 1).all())


def _share_out(
    columns: list[str], unmapped: list[InputDescription], widths: dict[str, int | None], raw: RawTable
) -> dict[str, list[str]] | None:
    if len(widths) == 1:
        ((name, width),) = widths.items()
        return {name: columns} if columns and width in (None, len(columns)) else None
    if sum(width or 0 for width in widths.values()) != len(columns) or None in widths.values():
        return None
    if raw.headerless:
        return in_turn(columns, widths)
    # One input of numbers and one of text can be told apart by the cells.
    by_kind = {each["dtype"] == "object": each["name"] for each in unmapped}
    if len(by_kind) < len(unmapped):
        return None
    shares: dict[str, list[str]] = {name: [] for name in widths}
    for name, cells in raw.load(columns).cells.items():
        shares[by_kind[infer_column(name, cells).type == "text"]].append(name)
    return shares if all(len(shares[name]) == width for name, width in widths.items()) else None


def _absent(names: list[str], raw: RawTable, mapping: Mapping, extra: Collection[str] = ()) -> DataError:
    """A name that is merely near, as 'outcome' is to 'income', is as likely another column. So none is filled in."""
    example = {name: [_BLANK] for name in names[:5]}
    return DataError(
        f"{absent_columns(names, raw.names, [*mapping.used(), *extra])} The model has an input for each name that is "
        "missing: add or rename the column, or say which feeds it.",
        **proposing({"inputs": example}, offered=raw.names),
    )


def _ask(widths: dict[str, int | None], free: list[str], known: Order) -> ConfigError | DataError:
    needs = " and ".join(
        f"input {quoted(name)} takes {counted(width, 'unnamed column') if width else 'unnamed columns'}"
        for name, width in widths.items()
    )
    facts = f"The model's {needs}, and the table offers {len(free)}: {listed(free, 100)}."
    if sum(width or 1 for width in widths.values()) > len(free):
        return DataError(f"{facts} Add the columns that are missing, in the order of training.")
    example = known or {name: [_BLANK] * (width or 1) for name, width in widths.items()}
    fields = proposing({"inputs": example}, offered=free) | {"any_width": None in widths.values()}
    return ConfigError(f"{facts} Say which ones, in the order of training.", "needs_hint", **fields)


def describe_columns(inputs: Sequence[InputDescription], mapping: Mapping, config: Config) -> list[Column]:
    columns: dict[str, Column] = {}
    for described in inputs:
        for position, name in enumerate(mapping.inputs.get(described["name"], ())):
            column = _column(name, np.dtype(described["dtype"]), described["usage"].get(str(position), {}))
            earlier = columns.setdefault(name, column)
            if (earlier.type == "text") != (column.type == "text"):
                raise ConfigError(
                    f"Column {quoted(name)} cannot feed both a text and a number input. Add a copy of it."
                )
            if earlier.type == "float" and column.type != "float":
                columns[name] = column
    found = match_names(config.levels or {}, list(columns))
    for name, levels in (config.levels or {}).items():
        if name not in found or not columns[found[name]].is_number:
            raise ConfigError(f"Config key 'levels': the model takes no column {quoted(name)} as numbers.")
        if not levels or len(set(levels)) < len(levels):
            raise ConfigError(f"Config key 'levels' must list each level of {quoted(name)} once.")
        plain = columns[found[name]]
        columns[plain.name] = Column(
            name=plain.name, type="text", known_levels=levels, coded=True, accepts_missing=plain.accepts_missing
        )
    return list(columns.values())


def _column(name: str, dtype: np.dtype[np.generic], usage: Usage) -> Column:
    kind, levels, strict = _TYPES[dtype.kind], usage.get("levels"), usage.get("strict", False)
    if kind == "text":
        # scikit-learn's encoders take NaN for a level of its own, which skl2onnx writes as "nan".
        missing = usage.get("missing_text", "nan" if levels and "nan" in levels and "" not in levels else "")
        return Column(
            name=name,
            type=kind,
            free_text=usage.get("free_text", False),
            accepts_missing=not strict or "missing_text" in usage or missing in (levels or ()),
            missing_text=missing,
            known_levels=levels,
            accepts_unknown=not strict,
        )
    if kind == "boolean":
        return Column(name=name, type=kind, accepts_missing=False)
    if kind == "float":
        largest = float(np.finfo(dtype.name).max)
        bounds = (-largest, largest)
    else:
        limits = np.iinfo(dtype.name)
        bounds = (max(limits.min, -LARGEST_EXACT_INTEGER), min(limits.max, LARGEST_EXACT_INTEGER))
    if levels and not all(re.fullmatch(r"-?\d+", level) for level in levels):
        levels, strict = None, False
    return Column(
        name=name,
        type=kind,
        range=None if dtype == np.float64 else bounds,
        accepts_missing=kind == "float" and not strict,
        known_levels=levels,
        accepts_unknown=not strict,
    )
