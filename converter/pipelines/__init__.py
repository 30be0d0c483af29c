"""The order of each command's passes."""
