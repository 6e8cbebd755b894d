from .kmeans import KMeans as KMeans
from .bisecting import BisectingKMeans as BisectingKMeans
from .fuzzy import FuzzyCMeans as FuzzyCMeans
from .agglomerative import AgglomerativeClustering as AgglomerativeClustering
from .hierarchy import linkage as linkage
from .dbscan import DBSCAN as DBSCAN
from .silhouette import silhouette_score as silhouette_score
from .silhouette import silhouette_samples as silhouette_samples
