"""Attributions beside shap, and counterfactuals beside DiCE, on the same ONNX models."""
