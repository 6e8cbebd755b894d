from .dot import to_dot as to_dot
from .rules import to_rules as to_rules
from .sql import to_sql as to_sql
