"""What a model, an alias, a key or a ref may be called."""

NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$"
MODELS_PATTERN = r"^[A-Za-z*][A-Za-z0-9_.*-]{0,63}$"
NAME_RULE = "a name starts with a letter, and has at most 64 letters, digits, '_', '.' or '-'"
# Stands in a path for a ref that was left out. No alias can have this name.
DEFAULT_REF = "_default"
REF_PATTERN = r"^(_default|[0-9]{1,9}|[A-Za-z][A-Za-z0-9_.-]{0,63})$"
