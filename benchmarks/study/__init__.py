"""Reruns the simulation study of Herbinger et al. on model-based trees as surrogates."""
