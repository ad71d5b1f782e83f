from .connecting import connect as connect
from .onnx_box import reopen as reopen
from .signature import BlackBox as BlackBox
from .signature import Signature as Signature
