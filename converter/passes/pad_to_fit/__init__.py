"""Pad a model's inputs to sizes that run, and crop its outputs back."""
