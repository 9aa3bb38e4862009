"""The domain, the places in it, and points on them."""
