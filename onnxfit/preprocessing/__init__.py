"""`preprocess`: reading a library's pipeline, fitting it to a model, and comparing the result with the library."""
