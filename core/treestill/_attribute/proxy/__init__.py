"""The proxy: a model of the black box whose Shapley values can be looked up."""
