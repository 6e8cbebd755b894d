from .plan import ReadPlan as ReadPlan
from .reading import inspect as inspect
from .reading import read as read
from .reading import read_with_plan as read_with_plan
from .writing import write as write
