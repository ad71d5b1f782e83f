"""From scores to outputs, and from outputs to labels."""

from treestill._base.arrays import Floats, Indices, np
from treestill._tree.document import Link

# Beyond any output that can be fitted, and small enough for the square of its exponential to be finite.
LARGEST_LOG = 300.0


def apply_link(link: Link, scores: Floats) -> Floats:
    """Map (rows, scores) to (rows, outputs)."""
    if link == "identity":
        return scores
    if link == "log":
        return np.exp(np.minimum(scores, LARGEST_LOG))
    if link == "probability":
        weights = np.maximum(scores, 0.0)
        weights[~weights.any(axis=1)] = 1.0
    else:
        logits = np.column_stack([np.zeros(len(scores)), scores]) if link == "logistic" else scores
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def choose_classes(probabilities: Floats, cutoff: float | None) -> Indices:
    """Return each row's class index: the likeliest, or with a cutoff the second class when above it."""
    if cutoff is None:
        return probabilities.argmax(axis=1)
    return (probabilities[:, 1] > cutoff).astype(np.intp)
