"""What is known about one model at the requested sizes."""
