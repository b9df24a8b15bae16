"""Overlapping the stages of a stream."""

import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def batches_ahead(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of up to `size` items, each made on another thread while the one before is used."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, itertools.islice(source, size))
        while batch := coming.result():
            coming = pool.submit(list, itertools.islice(source, size))
            yield batch
