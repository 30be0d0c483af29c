"""Editing a model in place: its nodes, its functions and its opset."""
