"""The kinds of shape. Each is a subclass of `base.Shape`, which `Domain.shapes` names."""
