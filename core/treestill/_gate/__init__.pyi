from .gate import Check as Check
from .gate import Gate as Gate
from .gate import judge as judge
from .shapes import CheckResult as CheckResult
from .shapes import GateResult as GateResult
