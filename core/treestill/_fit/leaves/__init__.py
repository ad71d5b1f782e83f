"""The models that a leaf can hold. Each picks a node's terms, and fits their coefficients."""
