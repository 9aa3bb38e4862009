"""What is kept under `outputs/`: run records, sweep manifests and results."""
