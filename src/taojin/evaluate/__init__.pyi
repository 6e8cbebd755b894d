from .validation import Evaluation as Evaluation
from .validation import cross_validate as cross_validate
