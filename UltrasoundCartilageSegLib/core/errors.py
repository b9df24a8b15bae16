"""The one error that users are meant to see."""


class InputError(ValueError):
    """The input cannot support an answer. The message names the cause and the remedy."""


def explain(error: Exception) -> str:
    """An error as one plain sentence or two."""
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. Check the path, its permissions and the disk's free space."
    return str(error)
