from .fitting import fit as fit
from .itemsets import association_rules as association_rules
from .itemsets import frequent_itemsets as frequent_itemsets
from .profiles import profile as profile
from .sampling import sample as sample
from .scoring import predict as predict
