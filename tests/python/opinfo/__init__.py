"""Runs PyTorch's operator tests, the OpInfo database, through the backend. `__main__.py` is the command."""
