"""Fits to ordinary tables: `features:` in place of a domain."""
