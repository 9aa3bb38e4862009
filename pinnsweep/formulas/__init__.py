"""From a formula's text to a SymPy expression, and its derivatives."""
