"""Outputs that appear whole or not at all, and never replace an input."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import InputError


def check_writable(targets: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work is done, to replace an input or (unasked) an earlier result."""
    existing = [target for target in targets if target.exists()]
    if not existing:
        return
    sources = {_identity(path) for path in inputs if path.exists()}
    for target in existing:
        if _identity(target) in sources:
            raise InputError(f"{target} is an input and would be overwritten. Choose another --out.")
    if not overwrite:
        raise InputError(
            f"{existing[0]} already exists. Choose another --out, or add --overwrite to replace it."
        )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def staged(folder: Path, replaces: Iterable[str] = ()) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them are written.

    `replaces` names an earlier result's files, which go so that two results never mix.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        yield Path(scratch)
        # results.json goes first and comes last, so that it only ever stands beside its own files.
        for name in sorted(replaces, key=lambda name: name != "results.json"):
            if (folder / name).is_dir():
                shutil.rmtree(folder / name)
            (folder / name).unlink(missing_ok=True)
        for path in sorted(Path(scratch).iterdir(), key=lambda path: path.name == "results.json"):
            os.replace(path, folder / path.name)


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")
