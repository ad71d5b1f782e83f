"""The scikit-learn estimators."""

from treestill._entry.estimators.additive_trees import AdditiveTreeClassifier, AdditiveTreeRegressor
from treestill._entry.estimators.model_trees import ModelTreeClassifier, ModelTreeRegressor

__all__ = ["AdditiveTreeClassifier", "AdditiveTreeRegressor", "ModelTreeClassifier", "ModelTreeRegressor"]
