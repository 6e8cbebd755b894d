from .roles import set_aside as set_aside
