"""What `infer` raises. A size at which a model cannot run is a result, not an exception."""


class MalformedModelError(ValueError):
    """The graph cannot be walked: it has a cycle, say, or reads a value that nothing produces."""


class SizeError(ValueError):
    """A requested shape, dim or value does not fit the model's inputs."""
