"""The linear algebra that optimisers ask for, on the host or on a device."""
