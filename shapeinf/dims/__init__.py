"""Sizes: integer expressions in a normal form, their bounds, and the handles that carry them."""
