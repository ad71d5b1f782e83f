"""How fast SLIM fits and predicts beside its peers, and in how much memory."""
