"""Run `python -m benchmarks.fidelity`, with the `benchmarks` dependency group installed."""

import argparse
from statistics import geometric_mean

from benchmarks.fidelity import cases
from benchmarks.fidelity.peers import LEAVES, MIN_LEAF, score_peers
from treestill import distill

_PEERS = ("CART", "LightGBM", "Cubist")


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def tree_of(case, **size):
    return distill(case.model, case.reference, holdout=0, stability_runs=0, proxy_rows=0, **size).tree


def compare(built):
    """Print the unexplained variances: the peers', the default tree's, and that of `auto` at the peers' size."""
    print_header("Case", "Rows", *_PEERS, "Default", "Ratio", "Leaves", "Size", "Same size", "Ratio")
    ratios = []
    for case in built:
        peers, default = score_peers(case), tree_of(case)
        same = tree_of(case, max_leaves=LEAVES, min_samples_leaf=MIN_LEAF, max_terms=case.linear_terms)
        ours = [case.unexplained(tree.predict(case.test)) for tree in (default, same)]
        own = [share / min(peers.values()) for share in ours]
        if len(peers) == len(_PEERS):  # Against CART alone, a ratio would flatter the mean.
            ratios.append(own)
        shares = [f"{peers[peer]:.3f}" if peer in peers else "" for peer in _PEERS]
        first, second = ((f"{share:.3f}", f"{ratio:.2f}") for share, ratio in zip(ours, own, strict=True))
        size = default.n_leaves, default.measures()["size"]
        print_row(case.name, f"{len(case.reference):,}", *shares, *first, *size, *second)
    means = [f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True)] or ["", ""]
    print_row("geometric mean of those with all three peers", *[""] * 5, means[0], *[""] * 3, means[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare auto with CART, LightGBM and Cubist on public tables.")
    parser.add_argument("--cases", nargs="+", choices=cases.TABLES, default=list(cases.TABLES))
    compare(map(cases.build, parser.parse_args().cases))
