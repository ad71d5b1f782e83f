"""Turns a model of LightGBM, XGBoost, CatBoost or scikit-learn into ONNX, and checks that it is the same."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
