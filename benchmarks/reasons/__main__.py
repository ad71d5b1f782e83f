"""Run `python -m benchmarks.reasons`, with the `benchmarks` dependency group, for the tables in docs/reasons.md."""

import argparse

from benchmarks.fidelity import cases
from benchmarks.reasons import attributions, counterfactuals
from benchmarks.reasons.subject import Subject

PARTS = {"attributions": attributions.compare, "counterfactuals": counterfactuals.compare}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=cases.TABLES, default=list(cases.TABLES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    chosen = parser.parse_args()
    built = map(cases.build, chosen.cases)
    subjects = [Subject(case.name, case.model, case.reference, case.test) for case in built]
    for part in chosen.parts:
        PARTS[part](subjects)
