from .nursery import Nursery as Nursery
from .onnx_box import reopen as reopen
from .scores import as_production_scores as as_production_scores
from .signature import BlackBox as BlackBox
from .signature import Signature as Signature
