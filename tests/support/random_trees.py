"""Seeded random trees in format 1, and rows for them, for property tests.

A tree is grown at random over sampled rows, so its counts and means are true of those rows.
"""

import random

from tests.support.evaluate_tree import apply_link, basis_value, evaluate, side

KINDS = [
    ("regression", "identity"),
    ("multi_output", "identity"),
    ("binary", "logistic"),
    ("binary", "softmax"),
    ("binary", "probability"),
    ("multiclass", "softmax"),
    ("multiclass", "probability"),
]
HOSTILE = [
    "<b>x</b>",
    "a & b",
    "=1+1",
    "$x$ and $y",
    'say "hi", {ok}',
    "]]></text><script>alert(1)</script>",
    "bell\x07\ttab\nline",
    "年齢",
    "сумма",
    " padded ",
    "-1",
    "@cmd",
    "_hidden",
    "outputs",
    "leaf",
    "a very long name that somebody exported from a warehouse without ever shortening it at all",
]
UNSEEN_LEVEL = "never seen"
_PLAIN_NAMES = ["age", "income", "region", "tenure", "balance", "channel", "rate", "visits", "plan", "debt"]
_PLAIN_LEVELS = ["north", "south", "east", "west", "centre", "coast", "island", "3", "true"]


def random_tree(seed, *, kind=None, leaves=None, features=None, terms=None, additive=None, hostile=None, bare=None):
    """Return a valid tree document. Whatever is not given is drawn from the seed.

    `kind` is a (task, link) pair from `KINDS`; `terms` is per leaf; a `bare` tree leaves out the optional fields.
    """
    rng = random.Random(seed)
    task, link = kind or KINDS[seed % len(KINDS)]
    hostile = rng.random() < 0.4 if hostile is None else hostile
    bare = rng.random() < 0.25 if bare is None else bare
    additive = link != "logistic" and link != "softmax" and rng.random() < 0.25 if additive is None else additive
    outputs = _outputs(rng, task, hostile)
    tree = {
        "format": 1,
        "algorithm": "additive" if additive else "slim",
        "task": task,
        "classes": None if link == "identity" else outputs,
        "link": link,
        "outputs": list(outputs),
        "features": _features(rng, features or rng.randint(1, 7), hostile),
    }
    if task == "binary" and not bare:
        tree["cutoff"] = rng.choice([0.5, 0.3])
    leaves = leaves or rng.choice([1, 2, 3, 5, 8])
    rows = [{f["name"]: _value(rng, f) for f in tree["features"]} for _ in range(60 + 15 * leaves)]
    usable = [feature for feature in tree["features"] if not feature.get("opaque")]
    nodes, members = _grow(rng, usable, rows, leaves)
    scores = 1 if link == "logistic" else len(outputs)
    for node in nodes:
        if "split" not in node:
            make = _additive_leaf if additive else _model_leaf
            node["leaf"] = make(rng, usable, members[node["id"]], scores, rng.randint(0, 8) if terms is None else terms)
            _fit_means(node["leaf"], members[node["id"]])
    tree["nodes"] = nodes
    _summarise(tree, members)
    return _without_optional_fields(tree) if bare else tree


def random_rows(tree, seed, count=60):
    """Return records with missing values, unseen levels, far values, and values right on thresholds and knots."""
    rng = random.Random(seed)
    edges = {feature["name"]: [] for feature in tree["features"]}
    for node in tree["nodes"]:
        for part in [node["split"]] if "split" in node else node["leaf"]["terms"]:
            edges[part["feature"]] += [part[key] for key in ("threshold", "knot") if key in part]

    def draw(feature):
        chance, near = rng.random(), edges[feature["name"]]
        if chance < 0.12:
            return None
        if feature["kind"] == "categorical":
            return UNSEEN_LEVEL if chance < 0.24 or not feature["levels"] else rng.choice(feature["levels"])
        if not near:
            return rng.uniform(-100, 100)
        if chance < 0.3:
            return rng.choice(near)
        return rng.choice(near) * rng.choice([1 + rng.uniform(-1e-12, 1e-12), rng.gauss(1, 0.5), rng.gauss(0, 3)])

    return [{feature["name"]: draw(feature) for feature in tree["features"]} for _ in range(count)]


def _names(rng, count, plain, hostile):
    pool = rng.sample(HOSTILE, len(HOSTILE)) if hostile else plain
    return [pool[index] if index < len(pool) else f"{plain[index % len(plain)]}_{index}" for index in range(count)]


def _outputs(rng, task, hostile):
    count = {"regression": 1, "binary": 2}.get(task) or rng.randint(3, 4)
    if task in ("binary", "multiclass"):
        return list(range(count)) if rng.random() < 0.3 else _names(rng, count, ["low", "mid", "high", "top"], hostile)
    return _names(rng, count, ["price", "demand", "cost", "delay"], hostile)


def _features(rng, count, hostile):
    features = []
    for index, name in enumerate(_names(rng, count, _PLAIN_NAMES, hostile)):
        feature = {"name": name, "has_missing": rng.random() < 0.4}
        if index and rng.random() < 0.08:
            feature |= {"kind": "categorical", "levels": [], "opaque": True}
        elif rng.random() < 0.35:
            levels = _names(rng, rng.choice([2, 3, 5, 24]), _PLAIN_LEVELS, hostile)
            feature |= {"kind": "categorical", "levels": levels, "typical": levels[0]}
        else:
            scale = rng.choice([0.01, 1, 100, 1e5])
            low = rng.choice([-scale, 0, 2 * scale])
            feature |= {"kind": "numeric", "range": [low, low + 3 * scale], "typical": low + scale}
        features.append(feature)
    return features


def _value(rng, feature):
    if feature["has_missing"] and rng.random() < 0.1:
        return None
    if feature["kind"] == "numeric":
        return rng.uniform(*feature["range"])
    return rng.choice(feature["levels"] or ["free text"])


def _present(feature, rows):
    return [row[feature["name"]] for row in rows if row[feature["name"]] is not None]


def _cut(rng, feature, rows):
    values = sorted(_present(feature, rows)) or feature["range"]
    return float(f"{values[int(len(values) * rng.uniform(0.25, 0.7))]:.{rng.choice([3, 4, 4, 9])}g}")


def _split(rng, feature, rows):
    split = {"feature": feature["name"], "missing": rng.choice(["left", "right"])}
    if feature["kind"] == "numeric":
        return split | {"threshold": _cut(rng, feature, rows)}
    levels = sorted(set(_present(feature, rows))) or feature["levels"]
    levels = rng.sample(levels, len(levels))
    cut = rng.randint(1, max(len(levels) - 1, 1))
    return split | {"left_levels": levels[:cut], "right_levels": levels[cut:], "unseen": rng.choice(["left", "right"])}


def _sides(split, rows):
    return [[row for row in rows if side(split, row[split["feature"]]) == way] for way in ("left", "right")]


def _grow(rng, features, rows, leaves):
    nodes, members = [{"id": 0}], {0: rows}
    for _ in range(leaves - 1):
        tips = [node for node in nodes if "split" not in node]
        (node,) = rng.choices(tips, [len(members[tip["id"]]) ** 2 + 0.01 for tip in tips])
        node["split"] = _split(rng, rng.choice(features), members[node["id"]])
        for way, part in zip(("left", "right"), _sides(node["split"], members[node["id"]]), strict=True):
            node[way] = len(nodes)
            members[len(nodes)] = part
            nodes.append({"id": len(nodes)})
    return nodes, members


def _vector(rng, count, size=1.0):
    return [rng.gauss(0, size) for _ in range(count)]


def _model_leaf(rng, features, rows, scores, terms):
    leaf = {"intercept": _vector(rng, scores), "terms": [], "fill": {}, "bounds": {}}
    order = rng.sample(features, len(features)) + rng.choices(features, k=terms)
    for feature in order[:terms]:
        name, size = feature["name"], 0.5
        if rng.random() < 0.1:
            term = {"basis": "missing"}
        elif feature["kind"] == "categorical":
            term = {"basis": "in", "levels": rng.sample(feature["levels"], rng.randint(1, len(feature["levels"]) - 1))}
        else:
            term = {"basis": rng.choice(["linear", "linear", "square", "above", "below", "step"])}
            size /= max(map(abs, feature["range"])) ** {"square": 2, "step": 0}.get(term["basis"], 1)
            if term["basis"] not in ("linear", "square"):
                term["knot"] = _cut(rng, feature, rows)
        if feature["kind"] == "numeric" and name not in leaf["fill"]:
            values = _present(feature, rows) or feature["range"]
            leaf["fill"][name] = rng.choice(values)
            if rng.random() < 0.8:
                leaf["bounds"][name] = [min(values), max(values)]
        leaf["terms"].append({"feature": name, **term, "coef": _vector(rng, scores, size)})
    return leaf


def _additive_leaf(rng, features, rows, scores, terms):
    """Average up to five stumps, and write the same function as terms."""
    count = min(terms, 5)
    leaf = {"intercept": [0.0] * scores if count else _shares(rng, scores), "terms": [], "fill": {}, "stumps": []}
    for feature in rng.choices(features, k=count):
        name, split = feature["name"], _split(rng, feature, rows)
        left, right = _shares(rng, scores), _shares(rng, scores)
        change = [(b - a) / count for a, b in zip(left, right, strict=True)]
        leaf["intercept"] = [total + a / count for total, a in zip(leaf["intercept"], left, strict=True)]
        if "threshold" in split:
            leaf["terms"].append({"feature": name, "basis": "step", "knot": split["threshold"], "coef": change})
            fill = leaf["fill"].setdefault(name, feature["typical"])
            split["missing"] = "left" if fill <= split["threshold"] else "right"
        else:
            split |= {"missing": "left", "unseen": "left"}
            leaf["terms"].append({"feature": name, "basis": "in", "levels": split["right_levels"], "coef": change})
        lefts, rights = map(len, _sides(split, rows))
        sides = {"left": {"n": lefts, "output": left}, "right": {"n": rights, "output": right}}
        leaf["stumps"].append({"split": split, **sides})
    return leaf


def _shares(rng, count):
    weights = [rng.random() for _ in range(count)]
    return weights if count == 1 else [weight / sum(weights) for weight in weights]


def _fit_means(leaf, rows):
    for term in leaf["terms"]:
        term["mean"] = sum(basis_value(term, leaf, row[term["feature"]]) for row in rows) / max(len(rows), 1)


def _summarise(tree, members):
    for node in tree["nodes"]:
        rows = members[node["id"]]
        results = [evaluate(tree, row)[1:] for row in rows]
        if not results:
            scores = node["leaf"]["intercept"] if "leaf" in node else tree["nodes"][0]["mean_score"]
            results = [(scores, apply_link(tree["link"], scores))]
        node["n"] = len(rows)
        for key, part in zip(("mean_score", "mean_output"), zip(*results, strict=True), strict=True):
            node[key] = [sum(column) / len(part) for column in zip(*part, strict=True)]
        node["evidence"] = {"gain": 1 / (1 + node["id"])} if "split" in node else {"stop": "max_leaves"}


def _without_optional_fields(tree):
    tree["features"] = [{key: f[key] for key in ("name", "kind", "levels") if key in f} for f in tree["features"]]
    for node in tree["nodes"]:
        del node["mean_output"], node["evidence"]
        if "leaf" in node:
            node["leaf"] = {key: part for key, part in node["leaf"].items() if part or key == "terms"}
    return tree
