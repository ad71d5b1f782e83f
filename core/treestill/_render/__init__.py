"""The same tree in other forms: text, rules, pictures, an ONNX model and the printable report."""
