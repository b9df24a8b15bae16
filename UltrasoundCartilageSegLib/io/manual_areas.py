"""A table of areas that were measured by hand, one row for each picture."""

import re
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from .tables import read_table


def read_manual_areas(path: Path, files: list[Path]) -> dict[Path, float]:
    """In cm², for those of `files` that it names."""

    def find(keys: list[str], pattern: str) -> list[str]:
        return [key for key in keys if re.fullmatch(pattern, key)]

    name_pattern, area_pattern = (
        "(image|picture)?(file|name|filename)|image|picture",
        "(manual)?(area|a?csa)(cm|mm)?[2²]?",
    )
    keys, rows = read_table(path, lambda keys: bool(find(keys, name_pattern) and find(keys, area_pattern)))
    if len(find(keys, area_pattern)) != 1:
        raise InputError(f"{path.name} needs a column 'file' and one column 'area_cm2' or 'area_mm2'.")
    name_key, area_key = find(keys, name_pattern)[0], find(keys, area_pattern)[0]
    by_name = {name.casefold(): file for file in files for name in (file.name, file.stem)}
    areas: dict[Path, float] = {}
    for row in rows:
        name = re.split(r"[\\/]", row.cells.get(name_key, ""))[-1].casefold()
        # A spreadsheet turns a name such as 00012 into a number.
        file = by_name.get(name) or next(
            (f for key, f in by_name.items() if name and key.lstrip("0") == name), None
        )
        area = row.number(area_key) / (100 if "mm" in area_key else 1) if file else np.nan
        if file and np.isfinite(area) and areas.setdefault(file, area) != area:
            raise InputError(f"{row.place} gives {file.name} a second area. Keep one.")
    if not areas:
        raise InputError(f"{path.name} names none of the pictures, such as {files[0].name}.")
    return areas
