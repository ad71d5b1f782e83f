from .signature import BlackBox as BlackBox
from .signature import Column as Column
from .signature import Signature as Signature
