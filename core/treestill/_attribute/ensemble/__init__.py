"""A model that is a sum of trees and linear terms, read from its graph, and its Shapley values."""
