"""What `optimizer=auto` and `windows` decide: scales, corners, time windows and penalty weights."""
