from .explainer import Explainer as Explainer
from .replaying import replay as replay
from .shapes import ExplanationBody as ExplanationBody
from .shapes import Replay as Replay
