"""From typed settings to stored runs: planning, hashing, worker processes and clusters."""
