"""What `optimizer=auto` and `windows` decide: scales, time windows and penalty weights."""
