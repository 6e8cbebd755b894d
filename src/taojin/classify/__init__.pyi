from .c45 import C45Classifier as C45Classifier
from .cart import CARTClassifier as CARTClassifier
from .forest import RandomForestClassifier as RandomForestClassifier
from .majority import MajorityClassifier as MajorityClassifier
from .naive_bayes import NaiveBayesClassifier as NaiveBayesClassifier
