"""Checks of a parsed problem, which refuse it or warn of it before training."""
