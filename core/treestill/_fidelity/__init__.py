"""How far a tree can be trusted: the fidelity report, evaluation on new rows, and the diff of two versions."""
