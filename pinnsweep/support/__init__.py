"""What any part may need: errors, the machine, the user's cache, digests and text."""
