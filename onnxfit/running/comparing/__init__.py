"""Whether two results are the same but for rounding."""
