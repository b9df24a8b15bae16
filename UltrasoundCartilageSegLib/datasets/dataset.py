"""A dataset: found, checked and given class names before any work starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.lines import thick_line
from ..core.progress import Progress, silent
from .description import Description, class_name
from .frames import Findings, LabelledFrame
from .picture_folders import child, read_picture_folder
from .sequences import read_sequence_pair, sequences_in, volumes_in_folders


@dataclass
class Dataset:
    frames: list[LabelledFrame]
    classes: list[str]
    notes: list[str]
    line_mm: float | None = None  # if set, bone's labels are redrawn as lines this thick

    def read(self, frame: LabelledFrame) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A frame's pixels, and a boolean mask for each of the dataset's classes."""
        pixels, layers = frame.load()
        masks = {name: np.zeros(pixels.shape, bool) for name in self.classes}
        for key, layer in layers.items():
            if frame.class_of[key] in masks:
                masks[frame.class_of[key]] |= layer
        if self.line_mm and "bone" in masks and frame.pixel_mm:
            masks["bone"] = thick_line(masks["bone"], self.line_mm, frame.pixel_mm)
        return pixels, masks

    def only(self, frames: list[LabelledFrame]) -> "Dataset":
        return replace(self, frames=frames)

    def with_class(self, name: str) -> "Dataset":
        if (name := class_name(name)) not in self.classes:
            raise InputError(
                f"The masks show {', '.join(self.classes)}, but not {name}. Choose one of those."
            )
        return replace(self, classes=[name])

    @property
    def subjects(self) -> list[str]:
        return sorted({frame.subject for frame in self.frames if frame.subject})

    @property
    def class_of(self) -> dict[str, str]:
        return {key: name for frame in self.frames for key, name in frame.class_of.items()}


def read_dataset(
    folder: Path | str | Sequence[Path | str],
    classes: Sequence[str] = (),
    pixel_size_mm: float | None = None,
    known: dict[str, str] | None = None,
    progress: Progress = silent,
    dimensions: int = 2,
) -> Dataset:
    """`classes` names the mask values in rising order. Otherwise dataset.json does, then `known`.

    Volumes are taken slice by slice, or whole with `dimensions=3`. Several folders are combined.
    """
    if not isinstance(folder, Path | str):
        return _combined(
            [read_dataset(each, classes, pixel_size_mm, known, progress, dimensions) for each in folder]
        )
    root, findings = Path(folder), Findings(dimensions)
    if not root.is_dir():
        raise InputError(f"There is no folder {root}. Give a dataset's folder.")
    shared = Description.read(root)
    subjects = [path for path in sorted(root.iterdir()) if path.is_dir() and _holds_frames(path)]
    folders = [root] * _holds_frames(root) + subjects
    for done, each in enumerate(folders):
        progress("Checking the dataset", done, len(folders))
        own, first = Description.read(each), len(findings.frames)
        own.pixel_size_mm = own.pixel_size_mm or shared.pixel_size_mm
        _read_folder(each, None if each == root else each.name, own, findings)
        for frame in findings.frames[first:]:
            named = {} if classes else shared.classes | own.classes
            frame.class_of = {key: named[key] for key in frame.keys if key in named}
            frame.pixel_mm = (pixel_size_mm,) * dimensions if pixel_size_mm else frame.pixel_mm
    notes = _notes(findings)
    if findings.faults:
        raise InputError(" ".join([_some(findings.faults, " "), *notes]))
    if not any(frame.keys for frame in findings.frames):
        raise InputError(
            f"{root} holds no labelled frame. It needs images/ and masks/ with matching names, or sequences "
            "with NAME_masks or NAME.seg.nrrd beside them, in it or in a folder for each subject. "
            + " ".join(notes)
        )
    return Dataset(findings.frames, _name_classes(findings.frames, classes, known or {}, notes), notes)


def _combined(parts: list[Dataset]) -> Dataset:
    """Subjects of the same name count as one person, who then stays on one side of a split."""
    frames = [
        replace(frame, name=f"{number}: {frame.name}") if len(parts) > 1 else frame
        for number, part in enumerate(parts, 1)
        for frame in part.frames
    ]
    if any(set(part.classes) != set(parts[0].classes) for part in parts):
        listed = "; ".join(", ".join(part.classes) for part in parts)
        raise InputError(f"The datasets label different classes ({listed}). Combine only those that match.")
    return Dataset(frames, parts[0].classes, [note for part in parts for note in part.notes])


def _holds_frames(folder: Path) -> bool:
    return not folder.name.startswith(".") and bool(child(folder, "images") or sequences_in(folder))


def _read_folder(folder: Path, subject: str | None, description: Description, findings: Findings) -> None:
    if findings.dimensions == 2:
        read_picture_folder(folder, subject, description, findings)
    for path, labels in (sequences_in(folder) | volumes_in_folders(folder)).items():
        try:
            if labels:
                read_sequence_pair(path, labels, subject, description, findings)
            elif path.parent != folder or not child(folder, "images"):
                findings.without_mask.append(path.name)
        except InputError as error:
            findings.faults.append(str(error))


def _some(names: list[str], between: str = ", ") -> str:
    return between.join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")


def _notes(findings: Findings) -> list[str]:
    empty = [frame.name for frame in findings.frames if not frame.keys]
    lists = {
        "Left out, having no mask": findings.without_mask,
        "Left out, having no picture": findings.without_picture,
        "Empty masks, taken to show nothing": empty,
    }
    notes = [f"{title}: {_some(names)}." for title, names in lists.items() if names]
    if findings.unlabelled:
        notes.append(f"{findings.unlabelled} frames of sequences have no label, and are left out.")
    return notes


def _rank(key: str) -> tuple[int, int, str]:
    """Values rise; colours go red, green, blue; segments keep to the alphabet."""
    if key.startswith("#"):
        return 1, int(key[5:7] + key[3:5] + key[1:3], 16), ""
    return (0, int(key), "") if key.isdecimal() else (2, 0, key)


def _name_classes(
    frames: list[LabelledFrame], given: Sequence[str], known: dict[str, str], notes: list[str]
) -> list[str]:
    unnamed = sorted({key for frame in frames for key in frame.keys if key not in frame.class_of}, key=_rank)
    is_binary = all(len(frame.keys) < 2 for frame in frames) and (
        len(unnamed) == 1 or unnamed == ["1", "255"]
    )
    if given and len(given) != (1 if is_binary else len(unnamed)):
        raise InputError(
            f"The masks hold {', '.join(unnamed)}, but --classes names {len(given)}. Name each in that order."
        )
    names = {}
    for place, key in enumerate(unnamed):
        if given:
            names[key] = class_name(given[0 if is_binary else place])
        elif _rank(key)[0] == 2:
            names[key] = key
        elif key in known:
            names[key] = known[key]
        else:
            names[key] = next(iter(known.values()), "cartilage") if is_binary else f"class {key.lstrip('#')}"
    if guessed := [f"{key} is {name}" for key, name in names.items() if not given and key != name]:
        notes.append(f"In the masks, {', '.join(guessed)}. Rename them with --classes or dataset.json.")
    for frame in frames:
        frame.class_of = {key: frame.class_of.get(key) or names[key] for key in frame.keys}
    pairs = sorted(
        {pair for frame in frames for pair in frame.class_of.items()},
        key=lambda pair: (_rank(pair[0]), pair[1]),
    )
    return list(dict.fromkeys(name for _, name in pairs))
