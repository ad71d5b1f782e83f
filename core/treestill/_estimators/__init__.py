"""The scikit-learn estimators."""

from treestill._estimators.additive_trees import AdditiveTreeClassifier, AdditiveTreeRegressor
from treestill._estimators.model_trees import ModelTreeClassifier, ModelTreeRegressor

__all__ = ["AdditiveTreeClassifier", "AdditiveTreeRegressor", "ModelTreeClassifier", "ModelTreeRegressor"]
