"""How long work reports itself. A callback may raise to cancel the work."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # stage, done, total


def silent(stage: str, done: int, total: int) -> None:
    """The default callback."""
