from .mining import MiningResult as MiningResult
from .mining import mine as mine
from .scoring import score_file as score_file
