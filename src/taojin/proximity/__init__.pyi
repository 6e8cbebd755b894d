from .matrices import pairwise as pairwise
from .matrices import similarity as similarity
from .matrices import to_dissimilarity as to_dissimilarity
from .matrices import to_similarity as to_similarity
from .neighbors import NearestNeighbors as NearestNeighbors
from .sparse import most_similar as most_similar
