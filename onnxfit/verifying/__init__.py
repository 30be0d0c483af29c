"""`convert --verify`: running a result against PyTorch, or against the model that it was made from."""
