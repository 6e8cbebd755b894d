from .archive import FORMAT_VERSION as FORMAT_VERSION
from .archive import load as load
from .archive import save as save
