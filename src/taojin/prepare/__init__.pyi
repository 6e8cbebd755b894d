from .components import PCA as PCA
from .components import TruncatedSVD as TruncatedSVD
from .dates import DateParts as DateParts
from .rebalancing import SMOTE as SMOTE
from .rebalancing import RandomOverSampler as RandomOverSampler
from .rebalancing import RandomUnderSampler as RandomUnderSampler
from .wrappers import Prepared as Prepared
from .wrappers import Resampled as Resampled
