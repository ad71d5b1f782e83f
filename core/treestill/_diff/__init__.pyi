from .diffing import diff as diff
from .reasons import Attributing as Attributing
from .shapes import Diff as Diff
