"""Run `python -m benchmarks.fidelity`, with the `benchmarks` dependency group installed."""

import argparse
import time
from statistics import geometric_mean

from benchmarks.fidelity import cases
from benchmarks.fidelity.peers import LEAVES, MIN_LEAF, score_peers
from treestill import distill

_PEERS = ("CART", "LightGBM", "Cubist")
_ROOMY_TERMS = 60


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def at_the_peers_size(case, terms):
    size = {"max_leaves": LEAVES, "min_samples_leaf": MIN_LEAF, "max_terms": terms}
    tree = distill(case.model, case.reference, holdout=0, stability_runs=0, **size).tree
    return case.unexplained(tree.predict(case.test))


def compare(built):
    """Print the unexplained variances, and return the best peer's in each case."""
    print_header("Case", "Rows", "Terms", *_PEERS, "`auto`", "Ratio", f"Ratio at {_ROOMY_TERMS} terms")
    best, ratios = {}, []
    for case in built:
        peers = score_peers(case)
        best[case.name] = min(peers.values())
        ours = [at_the_peers_size(case, terms) for terms in (case.linear_terms, _ROOMY_TERMS)]
        own = [share / best[case.name] for share in ours]
        if len(peers) == len(_PEERS):  # Against CART alone, a ratio would flatter the mean.
            ratios.append(own)
        shares = [f"{peers[peer]:.3f}" if peer in peers else "" for peer in _PEERS]
        size = f"{len(case.reference):,}", case.linear_terms
        print_row(case.name, *size, *shares, f"{ours[0]:.3f}", *(f"{ratio:.2f}" for ratio in own))
    means = (f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    print_row("geometric mean of those with all three peers", *[""] * 6, *means)
    return best


def default_jobs(built):
    print_header("Case", "Leaves", "Size", "Test R²", "Seconds, with the report")
    for case in built:
        start = time.perf_counter()
        tree = distill(case.model, case.reference).tree
        seconds, r2 = time.perf_counter() - start, 1 - case.unexplained(tree.predict(case.test))
        print_row(case.name, tree.n_leaves, tree.measures()["size"], f"{r2:.3f}", f"{seconds:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare auto with CART, LightGBM and Cubist on public tables.")
    parser.add_argument("--cases", nargs="+", choices=cases.TABLES, default=list(cases.TABLES))
    chosen = [cases.build(name) for name in parser.parse_args().cases]
    best_peers = compare(chosen)
    default_jobs(chosen)
