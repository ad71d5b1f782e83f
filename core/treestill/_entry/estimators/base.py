"""What the estimators share: from X and y to `tree_`, and back from the tree to answers."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from treestill._base.arrays import Floats, Indices
from treestill._base.config import Config
from treestill._base.errors import DataError
from treestill._entry.estimators.inputs import as_matrix, as_table, class_names, column_names, named, typed_columns
from treestill._entry.tree import Tree, frozen_of
from treestill._fit.fitting import fit_tree
from treestill._tables.schema import Schema, describe_features
from treestill._tree.document import Feature, TaskKind
from treestill._tree.encoding import is_plain_numbers
from treestill._tree.measures import Measures

_COLUMN_LISTS = ("split_features", "leaf_features", "categorical")


class TreeEstimator(BaseEstimator):
    tree_: Tree

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a tree to exactly these rows, in their order. Text, boolean and category columns are categorical."""
        self.__dict__.pop("tree_", None)  # a failed fit must not leave the old tree with new names or classes
        table = as_table(X, self)
        validate_data(self, X if hasattr(X, "columns") else table, y, skip_check_array=True)
        names = column_names(table, getattr(self, "feature_names_in_", None))
        settings = self._settings()
        config = Config.parse(settings | {key: named(key, settings[key], names) for key in _COLUMN_LISTS})

        columns = typed_columns(table, names)
        features, doubts = describe_features(columns, config.categorical or ())
        for doubt in doubts:
            warnings.warn(doubt, UserWarning, stacklevel=2)
        outputs, schema = self._read_target(y, features)
        check_consistent_length(table, outputs)
        matrix = as_matrix(table)
        self.tree_ = Tree(fit_tree(columns if matrix is None else matrix, outputs, schema, config).tree.document)
        return self

    def apply(self, X: Any) -> Indices:
        """Return the id of each row's leaf."""
        rows = self._rows(X)
        return self.tree_.apply(rows)

    def explain(self, X: Any) -> list[Any]:
        """Return each row's path, rule, output, contributions and warnings, and the `root` that it starts from."""
        rows = self._rows(X)
        root = frozen_of(self.tree_).nodes[0]
        return [
            {"root": {"n": root["n"], "mean_output": list(root["mean_output"])}, **explanation}
            for explanation in self.tree_.explain(rows)
        ]

    @property
    def measures_(self) -> Measures:
        """The tree's size and complexity, and each feature's share of the splits."""
        check_is_fitted(self)
        return self.tree_.measures()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _settings(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def _read_target(self, y: Any, features: list[Feature]) -> tuple[Floats, Schema]:
        raise NotImplementedError

    def _rows(self, data: Any) -> Any:
        check_is_fitted(self)
        table = as_table(data, self)
        validate_data(self, data if hasattr(data, "columns") else table, skip_check_array=True, reset=False)
        is_plain = is_plain_numbers(frozen_of(self.tree_).features, table)
        return table if is_plain else typed_columns(table, self.tree_.feature_names)


class TreeRegressor(RegressorMixin, TreeEstimator):
    def predict(self, X: Any) -> Floats:
        """Return one value per row, or (rows, outputs) values after fitting several outputs."""
        rows = self._rows(X)
        outputs = self.tree_.predict(rows)
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_target(self, y: Any, features: list[Feature]) -> tuple[Floats, Schema]:
        outputs = check_array(y, ensure_2d=False, dtype=np.float64, estimator=self, input_name="y")
        outputs = outputs.reshape(len(outputs), -1)
        self.n_outputs_ = outputs.shape[1]
        if isinstance(y, pd.DataFrame) or (isinstance(y, pd.Series) and y.name is not None):
            names = [str(label) for label in pd.DataFrame(y).columns]
        else:
            names = ["y"] if self.n_outputs_ == 1 else [f"y{index}" for index in range(self.n_outputs_)]
        return outputs, Schema(features, "regression" if self.n_outputs_ == 1 else "multi_output", None, names)


class TreeClassifier(ClassifierMixin, TreeEstimator):
    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probabilities, in the order of `classes_`."""
        rows = self._rows(X)
        return self.tree_.predict(rows)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest class; of two classes, the second if its probability is above `cutoff`."""
        probabilities = self.predict_proba(X)
        return self.classes_[frozen_of(self.tree_).class_indices(probabilities)]

    def explain(self, X: Any, y: Any = None) -> list[Any]:
        """Return each row's path, rule, output, contributions and warnings; given `y`, also if it is `correct`."""
        explanations = super().explain(X)
        if y is not None:
            check_consistent_length(explanations, y)
            for explanation, correct in zip(explanations, self.predict(X) == column_or_1d(y), strict=True):
                explanation["correct"] = bool(correct)
        return explanations

    def _read_target(self, y: Any, features: list[Feature]) -> tuple[Floats, Schema]:
        labels = column_or_1d(y, warn=True)
        if pd.isna(labels).any():
            raise DataError("Input y contains NaN or None. Every row needs a class.")
        check_classification_targets(check_array(labels, ensure_2d=False, dtype=None, input_name="y"))
        self.classes_, indices = np.unique(labels, return_inverse=True)
        classes = class_names(self.classes_)
        task: TaskKind = "binary" if len(classes) == 2 else "multiclass"
        return np.eye(len(classes))[indices], Schema(features, task, classes, [str(label) for label in classes])
