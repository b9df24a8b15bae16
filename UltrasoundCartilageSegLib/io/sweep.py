"""A recorded sweep, whatever its format: poses up front, pixels streamed."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.frames import TrackedFrame, pixel_size_mm, recorded_time_s
from ..core.poses import PoseChain, no_pose_message, recorded_transform_names
from ..core.transforms import format_matrix
from ..core.volume import Volume
from .calibration import Config, load_calibration
from .images import read_image
from .pose_table import read_pose_table
from .sequence_header import SEQUENCE_SUFFIXES, read_header
from .sequence_reader import count_whole_frames, read_pixels
from .volumes import VOLUME_SUFFIXES, is_volume, read_volume

CUT_OFF = "lost from the cut-off file"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_WILD_JUMP_MM = 60.0


def read_sweep(path: Path | str, config: Config = None, reference_frame: str | None = None) -> "Sweep":
    """Open a PLUS sequence or a pose table. `config` is a device set, transform file or matrix."""
    return Sweep(Path(path), config, reference_frame)


class Sweep:
    """Iterating yields every frame, with its pose or the reason why it has none."""

    def __init__(self, path: Path, config: Config, reference_frame: str | None) -> None:
        if not path.name.lower().endswith((*SEQUENCE_SUFFIXES, *_TABLE_SUFFIXES, *VOLUME_SUFFIXES)):
            raise InputError(
                f"{path.name} is not a sweep. Give a PLUS .mha, .mhd or .nrrd sequence, or the "
                ".csv pose table of a folder of pictures."
            )
        self.path = path
        self.config_path = Path(config) if isinstance(config, str | Path) else None
        self.notes: list[str] = []
        self.chain: PoseChain | None = None
        self.problem: str | None = None  # why no frame can be placed in 3D
        self.volume: Volume | None = None  # if that is what the file holds
        self._stated_mm: tuple[float, float] | None = None
        if path.suffix.lower() in _TABLE_SUFFIXES:
            self._open_table()
        elif is_volume(path):
            self._open_volume()
        else:
            self._open_sequence()
        self.calibration, self.clipping = load_calibration(config, reference_frame)
        names = dict.fromkeys(itertools.chain.from_iterable(f.fields for f in self.frames))
        self.transform_names = recorded_transform_names(names)
        self.has_statuses = any(name.endswith("TransformStatus") for name in names)
        try:
            self.chain = PoseChain(self.calibration, self.transform_names)
            self._place(self.chain)
        except InputError as error:
            self.problem = f"{path.name}: {error}"
            for frame in self.frames:
                frame.reject(frame.rejection or "cannot be placed")
        if not self.shape[0]:
            self.problem = (
                f"{path.name} holds tracking only, and no pictures. Give the recording of the video."
            )

    def __len__(self) -> int:
        return len(self.frames)

    def __iter__(self) -> Iterator[TrackedFrame]:
        pictures = self._pixels()
        for frame in self.frames:
            pixels = next(pictures, None)
            if pixels is None and not frame.rejection:
                frame.reject(CUT_OFF)
            yield replace(frame, pixels=pixels)

    @property
    def input_paths(self) -> list[Path]:
        return [self.path, *self._data_paths, *filter(None, [self.config_path])]

    @property
    def poses(self) -> np.ndarray:
        """The valid ImageToReference matrices."""
        poses = [f.image_to_reference for f in self.frames if f.image_to_reference is not None]
        return np.array(poses).reshape(-1, 4, 4)

    @property
    def pixel_mm(self) -> tuple[float, float] | None:
        """(row, column), from a pose or else from the file."""
        poses = (pose for frame in self.frames if (pose := frame.any_pose) is not None)
        return next(map(pixel_size_mm, poses), self._stated_mm)

    @property
    def rejected(self) -> dict[str, int]:
        return dict(Counter(frame.rejection for frame in self.frames if frame.rejection))

    def require_poses(self, trust_poses: bool = False) -> None:
        if self.problem:
            raise InputError(self.problem)
        if not trust_poses and not len(self.poses):
            raise InputError(f"{self.path.name}: {no_pose_message(self.rejected)}")

    def summary(self) -> dict[str, Any]:
        """The preflight: what the sweep holds and what would become of its frames."""
        poses = self.poses
        times = [frame.time_s for frame in self.frames if frame.time_s is not None]
        size = pixel_size_mm(poses[len(poses) // 2]) if len(poses) else None
        return {
            "file": self.path.name,
            "config": self.config_path.name if self.config_path else None,
            "frames": {"total": len(self), "used": len(poses), "rejected": self.rejected},
            "width": self.shape[1],
            "height": self.shape[0],
            "orientation": self.orientation,
            "duration_s": max(times) - min(times) if times else None,
            "transforms": self.transform_names,
            "chain": str(self.chain) if self.chain else None,
            "reference_frame": self.chain.reference_frame if self.chain else None,
            "pixel_size_mm": list(size[::-1]) if size else None,
            "notes": self.notes,
            "problem": self.problem,
        }

    def _open_sequence(self) -> None:
        header = self._header = read_header(self.path)
        self.shape, self.orientation = header.shape[:2], header.orientation
        self._data_paths, self._stated_mm = [header.data_path], header.pixel_mm
        if self.path.name.lower().endswith(".seq.nrrd"):
            self._take_transforms_beside(header.frame_fields)
        self.frames = [_untracked(fields) for fields in header.frame_fields]
        whole = count_whole_frames(header) if header.frame_bytes else len(self)
        for frame in self.frames[whole:]:
            frame.rejection = CUT_OFF
        if whole < len(self):
            self.notes.append(f"The file is cut off: {len(self) - whole} of its {len(self)} frames are lost.")

    def _take_transforms_beside(self, frame_fields: list[dict[str, str]]) -> None:
        """Slicer saves each transform of a recording as a sequence of its own, with the same times."""
        times = np.array([recorded_time_s(fields) for fields in frame_fields], float)
        for path in sorted(self.path.parent.glob("*.seq.mha")):
            other = read_header(path).frame_fields
            theirs = np.array([recorded_time_s(fields) for fields in other], float)
            if len(other) and theirs.shape == times.shape and np.allclose(theirs, times, 0, 2e-3):
                if repeated := recorded_transform_names(other[0].keys() & frame_fields[0].keys()):
                    raise InputError(f"Two files beside {self.path.name} hold {repeated[0]}. Move one away.")
                self._data_paths.append(path)
                for fields, more in zip(frame_fields, other, strict=True):
                    fields |= {key: value for key, value in more.items() if "Transform" in key}

    def _open_volume(self) -> None:
        """Each slice is a frame, with the beam running down its columns."""
        volume = self.volume = read_volume(self.path)
        self.shape, self.orientation, self._data_paths = volume.voxels.shape[1:], "MF", []
        _, row_mm, column_mm = volume.voxel_mm
        self._stated_mm, self.frames = None if row_mm == column_mm == 1 else (row_mm, column_mm), []
        for index in range(len(volume.voxels)):
            pose = volume.ijk_to_ras.copy()
            pose[:, 3] = pose @ (0, 0, index, 1)
            fields = {
                "ImageToReferenceTransform": format_matrix(pose),
                "ImageToReferenceTransformStatus": "OK",
            }
            self.frames.append(_untracked(fields if self._stated_mm else {}))

    def _open_table(self) -> None:
        self._data_paths, frame_fields = read_pose_table(self.path)
        self.frames = [_untracked(fields) for fields in frame_fields]
        present = [path.is_file() for path in self._data_paths]
        if not any(present):
            raise InputError(
                f"None of the pictures in {self.path.name} exists, for example "
                f"{self._data_paths[0]}. Give their paths relative to the table."
            )
        for frame, exists in zip(self.frames, present, strict=True):
            frame.rejection = None if exists else "picture is missing"
        first = read_image(self._data_paths[present.index(True)])
        self.shape, self.orientation = (first.shape[0], first.shape[1]), "MF"

    def _pixels(self) -> Iterator[np.ndarray | None]:
        if self.volume is not None:
            yield from self.volume.voxels
        elif self.path.suffix.lower() in _TABLE_SUFFIXES:
            yield from self._pictures()
        elif self.shape[0]:
            yield from read_pixels(self._header)

    def _pictures(self) -> Iterator[np.ndarray | None]:
        for path in self._data_paths:
            pixels = read_image(path) if path.is_file() else None
            if pixels is not None and pixels.shape != self.shape:
                raise InputError(
                    f"{path.name} is {pixels.shape[1]} x {pixels.shape[0]} but the first picture is "
                    f"{self.shape[1]} x {self.shape[0]}. One calibration fits one size: split the table."
                )
            yield pixels

    def _place(self, chain: PoseChain) -> None:
        self.notes += chain.notes
        if not self.has_statuses:
            self.notes.append("No frame has a tracking status, so every pose is taken as valid.")
        for frame in self.frames:
            if not frame.rejection:
                chain.place(frame, self.has_statuses)
        placed = [frame for frame in self.frames if frame.any_pose is not None]
        if not placed:
            raise InputError(no_pose_message(self.rejected))
        poses = np.array([frame.any_pose for frame in placed])
        chain.check_units(poses, [frame.fields for frame in placed])
        for frame in itertools.compress(placed, _wild(poses)):
            frame.reject("pose jumps far from its neighbours")


def _untracked(fields: dict[str, str]) -> TrackedFrame:
    return TrackedFrame(None, recorded_time_s(fields), fields=fields)


def _wild(poses: np.ndarray) -> np.ndarray:
    """Poses that the tracker called valid, but that lie far from the frames on both sides."""
    if len(poses) < 7:
        return np.zeros(len(poses), bool)
    corners = poses[:, :3, 3]
    windows = np.lib.stride_tricks.sliding_window_view(corners, 7, axis=0)
    usual = np.pad(np.median(windows, axis=-1), ((3, 3), (0, 0)), mode="edge")
    step_mm = np.median(np.linalg.norm(np.diff(corners, axis=0), axis=1))
    return np.linalg.norm(corners - usual, axis=1) > _WILD_JUMP_MM + 4 * step_mm
