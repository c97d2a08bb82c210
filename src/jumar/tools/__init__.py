"""The built-in tools, one module each. `builtin.py` lists them, and says how to add one."""
