from .converting import convert as convert
from .originals import library_of as library_of
