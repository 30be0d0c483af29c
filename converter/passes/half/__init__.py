"""Converting to float16: `keeping` says which nodes must stay in float32, `plan` gives each value its type,
`retype` writes that, and `emulate` makes a CPU round as a GPU does.
"""
