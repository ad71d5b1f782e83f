from .diffing import diff as diff
from .shapes import Diff as Diff
