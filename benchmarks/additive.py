"""Additive Decision Trees on four of scikit-learn's bundled data sets, beside the figures that they should reach.

Run `python -m benchmarks.additive`.
"""

import numpy as np
from sklearn import datasets
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from treestill import AdditiveTreeClassifier, AdditiveTreeRegressor

# Score and complexity of Kennedy's program, and of an independent NumPy implementation with our departures from it.
REFERENCE = {"iris": (0.947, 5.4), "wine": (0.892, 7.6), "breast_cancer": (0.940, 13.8), "diabetes": (0.080, 95.2)}
EXPECTED = {"iris": (0.962, 5.4), "wine": (0.911, 7.0), "breast_cancer": (0.934, 13.0), "diabetes": (0.077, 95.8)}


def measure(name, plain=False):
    """Return the mean test macro-F1 (diabetes: R²) and complexity over five 75/25 splits."""
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    classifies = name != "diabetes"
    if plain:
        model = (DecisionTreeClassifier if classifies else DecisionTreeRegressor)(random_state=0)
    else:
        model = AdditiveTreeClassifier() if classifies else AdditiveTreeRegressor()
    results = []
    for seed in range(5):
        x_train, x_test, y_train, y_test = train_test_split(x, y, random_state=seed, stratify=y if classifies else None)
        predicted = model.fit(x_train, y_train).predict(x_test)
        score = f1_score(y_test, predicted, average="macro") if classifies else r2_score(y_test, predicted)
        results.append((score, model.tree_.node_count if plain else model.measures_["complexity"]))
    return np.mean(results, axis=0)


def main():
    print("| Data | Treestill | Expected | Kennedy's program | scikit-learn's tree |\n|---|---|---|---|---|")
    for name in EXPECTED:
        figures = (measure(name), EXPECTED[name], REFERENCE[name], measure(name, plain=True))
        print(f"| {name} |", " | ".join(f"{score:.3f} / {complexity:.1f}" for score, complexity in figures), "|")


if __name__ == "__main__":
    main()
