"""Output formats. `render.py` lists them, and says how to add one."""
