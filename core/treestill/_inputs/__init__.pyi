from .blackbox.onnx_box import reopen as reopen
from .blackbox.signature import BlackBox as BlackBox
from .blackbox.signature import Signature as Signature
from .tables.instances import InstanceReader as InstanceReader
from .tables.instances import Instances as Instances
from .tables.reading import read_table as read_table
