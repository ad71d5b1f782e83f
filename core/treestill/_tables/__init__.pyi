from .column import Column as Column
from .column import Table as Table
from .instances import InstanceReader as InstanceReader
from .instances import Instances as Instances
from .reading import read_table as read_table
