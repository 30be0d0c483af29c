"""`check`: inference and its conditions, turned into a verdict and findings."""
