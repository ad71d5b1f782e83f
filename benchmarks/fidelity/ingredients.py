"""Fits `auto` at the peers' size, whole and with one ingredient left out."""

import time

from benchmarks.fidelity.peers import LEAVES, MIN_LEAF
from treestill import Limits
from treestill._base.config import Config
from treestill._blackbox.connecting import connect
from treestill._fit.fitting import fit_tree
from treestill._fit.tuning.sizing import Recipe
from treestill._tables.schema import Schema, describe_features

# What is left out: the config keys and the recipe that do it.
VARIANTS = {
    "nothing": ({}, Recipe()),
    "synthetic rows": ({"synthetic_rows": 0}, Recipe()),
    "sparse leaves (linear ones instead)": ({"leaf": "linear"}, Recipe()),
    "dropping and exchanging terms": ({}, Recipe(exchanges_terms=False)),
    "fitting probabilities (weighted log-odds instead)": ({}, Recipe(fits_probabilities=False)),
    "moving thresholds and knots": ({}, Recipe(refines=False)),
    "avoiding stand-ins": ({}, Recipe(avoids_stand_ins=False)),
    "everything (SLIM, linear leaves)": ({"algorithm": "slim", "gamma": 0.0}, Recipe()),
}


def score_variants(case):
    """Return each variant's unexplained variance on the test rows, and its CPU seconds."""
    black_box, table = connect(case.model, case.reference, Config(), Limits())
    results = {}
    with black_box:
        signature = black_box.signature
        schema = Schema(describe_features(table.columns)[0], signature.task, signature.classes, signature.output_names)
        for name, (settings, recipe) in VARIANTS.items():
            config = Config(max_leaves=LEAVES, min_samples_leaf=MIN_LEAF, max_terms=case.linear_terms, **settings)
            start = time.process_time()
            fitted = fit_tree(
                table.columns, case.reference_outputs, schema, config, black_box=black_box.predict, recipe=recipe
            )
            results[name] = case.unexplained(fitted.tree.predict(case.test)), time.process_time() - start
    return results
