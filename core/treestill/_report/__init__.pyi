from .gathering import fitting_rows as fitting_rows
from .shapes import FidelityReport as FidelityReport
from .shapes import checked_report as checked_report
from .shapes import only_class as only_class
from .version import RunningVersion as RunningVersion
