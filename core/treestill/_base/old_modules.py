"""A pickle names the module of each class in it, so the modules that a released class has left still import."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "treestill._blackbox": "treestill._inputs.blackbox",
    "treestill._blackbox.signature": "treestill._inputs.blackbox.signature",
    "treestill._distillation": "treestill._entry.distillation",
    "treestill._errors": "treestill._base.errors",
    "treestill._estimators": "treestill._entry.estimators",
    "treestill._estimators.additive_trees": "treestill._entry.estimators.additive_trees",
    "treestill._estimators.model_trees": "treestill._entry.estimators.model_trees",
    "treestill._limits": "treestill._base.limits",
    "treestill._tables": "treestill._inputs.tables",
    "treestill._tables.column": "treestill._inputs.tables.column",
    "treestill._tree.tree": "treestill._entry.tree",
}


class _Forwarder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        moved = vars(importlib.import_module(_MOVED[module.__name__]))
        vars(module).update({name: value for name, value in moved.items() if not name.startswith("_")})


def answer_to_old_names() -> None:
    sys.meta_path.append(_Forwarder())
