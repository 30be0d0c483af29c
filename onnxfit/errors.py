"""What onnxfit raises, besides the errors of `converter` and `shapeinf`."""


class FileError(OSError):
    """A file cannot be read or written. The message names it and the cause."""


class RefusedError(ValueError):
    """The model cannot do what was asked, such as run at a given size."""


class SetupError(RuntimeError):
    """Something that the request needs is not installed."""


def cause_of(error: OSError) -> str:
    """The system's reason, to follow a file's name."""
    return "it is a folder" if isinstance(error, IsADirectoryError) else error.strerror or str(error)
