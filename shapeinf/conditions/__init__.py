"""Undecided pairs become conditions on the input sizes, sizes that run and fail, and nearest sizes."""
