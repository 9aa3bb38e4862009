"""The kinds of shape. Each is a subclass of `base.Shape`, and is listed in `kinds.py`."""
