"""The edits that let TensorRT build a model. `converter/buildable.py` gives their order."""
