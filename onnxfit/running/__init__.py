"""`run`: a checked run on onnxruntime."""
