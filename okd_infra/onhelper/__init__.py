"""The code that runs on the helper: standard library only, Python 3.9, relative imports."""
