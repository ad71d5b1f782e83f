from .distillation import Distillation as Distillation
from .distillation import run_distillation as run_distillation
from .result import sources_of as sources_of
from .tree import Tree as Tree
