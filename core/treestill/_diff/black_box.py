"""What changed in the black box itself: how much, in which regions, through which features, and what it relies on."""

import numpy as np

from treestill._attribute.attributor import Attributor
from treestill._attribute.ensemble.attributor import EnsembleAttributor
from treestill._base.arrays import Columns, Floats, spread_of, take
from treestill._base.config import Config
from treestill._diff.shapes import BlackBoxChange, ChangedEffect, Region, RelianceChange
from treestill._diff.shifts import Answers, Versions, share_changes
from treestill._fit.fitting import fit_tree
from treestill._report.leaves import rules_of
from treestill._report.probing import Shuffles, as_shares, ask_what_if, noise_of, swapped, units_of
from treestill._report.rows import Rows, members
from treestill._report.version import RunningVersion
from treestill._tables.schema import Schema, describe_features
from treestill._tree.frozen import FrozenTree

_ROWS_TO_FIND_REGIONS = 20_000
_MOST_REGIONS, _MOST_CONDITIONS = 8, 4
_ENOUGH_OF_THE_BEST = 0.9
_LEAST_REGION_ROWS, _LEAST_REGION_SHARE = 10, 0.005
_ROWS_TO_SHUFFLE = 2_000
_SHUFFLED_ROWS_IN_ALL = 40_000
_MOST_FEATURES = 100
_SMALLEST_PROBABILITY = 1e-7
_MOST_CERTAIN_ROWS = 0.05
_SHUFFLED_IN_ALL, _LEAST_SHUFFLED, _MOST_SHUFFLED = 20_000, 30, 2_000
_ROWS_ATTRIBUTED = 1_000


def black_box_change(versions: Versions, rows: tuple[Rows, Rows], order: list[int]) -> BlackBoxChange:
    """`rows` holds the same rows as each version reads and answers them. `order` is from `output_order`."""
    answers = Answers.align((versions[0].tree, versions[1].tree), order, rows[0].outputs, rows[1].outputs)
    change, spread = answers.after - answers.before, spread_of(answers.after)
    # Two exports of one model differ by about this much.
    noise = noise_of(answers.after)
    change = np.where(np.abs(change) > noise, change, 0.0)
    units = np.where(spread > 0, spread, 1.0) if answers.labels is None else np.ones(len(order))
    flips = None
    if answers.labels is not None:
        pairs = answers.labels[0] * len(order) + answers.labels[1]
        flips = np.bincount(pairs, minlength=len(order) ** 2).reshape(len(order), -1).tolist()
    regions: list[Region] = []
    features: list[ChangedEffect] = []
    if (change.std(axis=0) > noise).any():
        columns = rows[0].columns | rows[1].columns
        finder = _fit_regions(versions, columns, change / units)
        regions = _regions(finder, columns, answers, change / units)
        if all(version.can_be_asked for version in versions):
            features = _changed_effects(versions, rows, order, answers, units, _suspects(versions, finder))
    return {**answers.shift(), "changed": bool(change.any()), "flips": flips, "regions": regions, "features": features}


def _fit_regions(versions: Versions, columns: Columns, change: Floats) -> FrozenTree:
    """Return the smallest CART of the shift that tells nearly as much as a larger one."""
    known = {feature["name"]: feature for version in versions for feature in version.tree.features}
    columns, change = take(columns, slice(_ROWS_TO_FIND_REGIONS)), change[:_ROWS_TO_FIND_REGIONS]
    categorical = [name for name, feature in known.items() if "levels" in feature]
    features, _ = describe_features(columns, categorical, [name for name in known if known[name].get("opaque")])
    width = change.shape[1]
    schema = Schema(features, "regression" if width == 1 else "multi_output", None, list(map(str, range(width))))
    least = max(_LEAST_REGION_ROWS, round(_LEAST_REGION_SHARE * len(change)))

    def grow(leaves: int) -> FrozenTree:
        config = Config(algorithm="cart", max_leaves=leaves, max_depth=_MOST_CONDITIONS, min_samples_leaf=least)
        return fit_tree(columns, change, schema, config).tree

    def explained(tree: FrozenTree) -> float:
        return float(tree.predict(columns).var(axis=0).sum())

    # Retraining moves every output a little. Splits on that would only obscure the region that matters.
    enough = _ENOUGH_OF_THE_BEST * explained(grow(_MOST_REGIONS))
    return next(tree for tree in map(grow, range(1, _MOST_REGIONS + 1)) if explained(tree) >= enough)


def _regions(finder: FrozenTree, columns: Columns, answers: Answers, change: Floats) -> list[Region]:
    rules, squares = rules_of(finder), (change**2).sum(axis=1)
    regions: list[Region] = [
        {
            **answers.shift(rows),
            "rule": rules[leaf],
            "share": len(rows) / len(change),
            "share_of_change": float(squares[rows].sum() / squares.sum()),
        }
        for leaf, rows in members(finder.apply(columns)).items()
    ]
    return sorted(regions, key=lambda region: -region["share_of_change"] / region["share"])


def _suspects(versions: Versions, finder: FrozenTree) -> list[str]:
    """Return the features to test: all, or of a very wide table those that the regions and the trees use most."""
    ranked = sorted(
        (entry for version in versions for entry in version.report["importance"]), key=lambda e: -e["share"]
    )
    names = [*finder.measures()["split_features"], *(entry["feature"] for entry in ranked)]
    return list(dict.fromkeys(names))[:_MOST_FEATURES]


def _changed_effects(
    versions: Versions, rows: tuple[Rows, Rows], order: list[int], answers: Answers, units: Floats, names: list[str]
) -> list[ChangedEffect]:
    """Shuffle one feature at a time, and see how far that moves the gap between the two models."""
    count = min(_ROWS_TO_SHUFFLE, _SHUFFLED_ROWS_IN_ALL // len(names))
    samples = [part.first(count) for part in rows]
    # On the log-odds scale, one changed coefficient stays with its feature; as a probability it touches all.
    certain = max((outputs.min(axis=1) == 0).mean() for outputs in (answers.before, answers.after))
    as_log_odds = answers.labels is not None and certain <= _MOST_CERTAIN_ROWS
    as_log = all(version.report.get("interactions_scale") == "log" for version in versions)

    def gap(before: Floats, after: Floats) -> Floats:
        if as_log:
            return np.log(after.clip(1e-300) / before[:, order].clip(1e-300))
        if not as_log_odds:
            return (after - before[:, order]) / units
        ratios = np.log(after.clip(_SMALLEST_PROBABILITY) / before[:, order].clip(_SMALLEST_PROBABILITY))
        return ratios - ratios.mean(axis=1, keepdims=True)

    def ask_shuffled(version: RunningVersion, sample: Rows, name: str) -> Floats:
        if name not in sample.columns:
            return sample.outputs
        return version.black_box.predict(sample.columns | swapped(sample, [name]))

    start, moved = gap(samples[0].outputs, samples[1].outputs), {}
    for name in names:
        shuffled = gap(*(ask_shuffled(*side, name) for side in zip(versions, samples, strict=True)))
        moved[name] = float(np.nansum((shuffled - start) ** 2))
    total = sum(moved.values())
    ranked = sorted(moved.items(), key=lambda entry: -entry[1])
    return [{"feature": name, "share": part / total} for name, part in ranked if part > 1e-4 * total]


def reliance_change(
    versions: Versions, rows: tuple[Rows, Rows], attributors: list[Attributor | None]
) -> list[RelianceChange]:
    """Return every feature of either model, the largest change first.

    The shares come from the models' own trees, if both were read alike. Two proxies would differ even for one model.
    """
    features = (versions[0].config.feature_groups or {}) | (versions[1].config.feature_groups or {})
    grouped = {column for columns in features.values() for column in columns}
    features |= {name: [name] for name in rows[1].columns | rows[0].columns if name not in grouped}
    count = int(np.clip(_SHUFFLED_IN_ALL // len(features), _LEAST_SHUFFLED, _MOST_SHUFFLED))

    def shuffles_of(version: RunningVersion, sample: Rows) -> Shuffles:
        changes = [swapped(sample, columns) for columns in features.values()]
        return Shuffles(version.tree, sample, ask_what_if(version.black_box.predict, sample, changes))

    def attributed(attributor: Attributor, version: RunningVersion, sample: Rows) -> Floats:
        effects = attributor.shapley(sample.first(_ROWS_ATTRIBUTED).columns) / units_of(version.tree, sample.outputs)
        # About their mean on these rows, so that another background is no change.
        sizes = np.abs(effects - effects.mean(axis=0)).mean(axis=(0, 2))
        by_name = dict(zip((group["name"] for group in attributor.legend.groups), sizes, strict=True))
        return np.array([by_name.get(name, 0.0) for name in features])

    old, new = (shuffles_of(version, side.first(count)) for version, side in zip(versions, rows, strict=True))
    amounts, read = [old.moves, new.moves], [one for one in attributors if isinstance(one, EnsembleAttributor)]
    has_same_groups = all(
        features.get(group["name"]) == group["columns"] for one in read for group in one.legend.groups
    )
    if len(read) == len(versions) and read[0].scale == read[1].scale and has_same_groups:
        amounts = [*map(attributed, read, versions, rows)]
    changes = share_changes(*(dict(zip(features, as_shares(own).tolist(), strict=True)) for own in amounts))
    places = {name: at for at, name in enumerate(features)}
    return [
        {**one, "flipped_before": old.flipped(at), "flipped_after": new.flipped(at)}
        for one in changes
        for at in [places[one["feature"]]]
    ]
