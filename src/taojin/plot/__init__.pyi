from .classification import confusion_matrix as confusion_matrix
from .classification import roc as roc
from .distributions import bars as bars
from .distributions import histogram as histogram
