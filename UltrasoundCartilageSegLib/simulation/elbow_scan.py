"""A tracked sweep over a simulated elbow, with everything that is true about it."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.contours import label_map
from ..core.progress import Progress, silent
from ..core.resample import resize
from ..core.surface import Surface
from ..core.transforms import apply, format_matrix, random_rigid, rigid
from ..io.device_set import write_device_set
from ..io.meshes import write_stl
from ..io.sequence_writer import write_sequence
from .bmode import Appearance, Interfaces, render
from .humerus import Humerus
from .probe_motion import Pass, hand_path, with_tracker_noise
from .ray_casting import cast
from .soft_tissue import SoftTissue

FIELD_MM = 35.0
FRAME_RATE = 30.0
SWEEP, CONFIG, MASKS, MRI, TRUE_SURFACE = FILES = (
    "elbow.igs.mha",
    "device-set.xml",
    "true-masks.igs.mha",
    "mri.stl",
    "true-surface.stl",
)
_RENDER_SHAPE = (448, 256)
_RENDER_MM = (FIELD_MM / _RENDER_SHAPE[0], FIELD_MM / _RENDER_SHAPE[1])
_ACROSS_MM = ((np.arange(_RENDER_SHAPE[1]) + 0.5) * _RENDER_MM[1] - FIELD_MM / 2).astype(np.float32)


class ElbowScan:
    """By default the joint, which is wider than the probe, is covered by a stroke down each side."""

    def __init__(
        self,
        seed: int = 0,
        frames: int = 450,
        size: int = 768,
        passes: list[Pass] | None = None,
        look: Appearance | None = None,
    ) -> None:
        self.seed, self.size = seed, size
        self.humerus = Humerus(seed)
        self.bodies = [self.humerus.anatomy()]
        rng = np.random.default_rng([seed, 1])
        self.anatomy_to_reference = random_rigid(rng, 60)
        self._anatomy_to_mri = random_rigid(rng, 80)
        self._tissue = SoftTissue(rng)
        self.look = look or replace(
            Appearance(),
            axial_sigma_mm=rng.uniform(0.06, 0.1),
            cartilage_db=-rng.uniform(12, 24),
            surface_echo_db=rng.uniform(-4, 8),
            bone_echo_db=rng.uniform(10, 19),
            looks=int(rng.integers(1, 4)),
        )
        side = self.humerus.width_mm / 2 - 14
        passes = passes or [Pass(-side, -58, 52, -6), Pass(side, 52, -58, 6)]
        self.face_poses = hand_path(rng, passes, frames, rng.uniform(21, 27))
        pixel_mm = FIELD_MM / size
        self._image_to_face = np.diag([pixel_mm, pixel_mm, pixel_mm, 1])
        self._image_to_face[:2, 3] = (pixel_mm - FIELD_MM) / 2, pixel_mm / 2
        self._face_to_probe = rigid(rng.normal(0, 0.8, 3), rng.normal((0, 60, 20), 8))
        self.image_to_probe = self._face_to_probe @ self._image_to_face
        self._reference_to_tracker = rigid(rng.normal(0, 0.8, 3), np.array([80, -120, -1400.0]))
        self._tracked_faces = with_tracker_noise(rng, self.face_poses)

    def __len__(self) -> int:
        return len(self.face_poses)

    @cached_property
    def interfaces(self) -> list[Interfaces]:
        return [cast(self.bodies, pose, _ACROSS_MM, FIELD_MM) for pose in self.face_poses]

    def frame(self, index: int) -> np.ndarray:
        interfaces = self.interfaces[index]
        depth_mm = (np.indices(_RENDER_SHAPE, np.float32)[0] + 0.5) * np.float32(_RENDER_MM[0])
        # The texture slides with the probe, so neighbouring frames resemble each other.
        slide_mm = np.float32(self.face_poses[index, 0, 3] + 0.5 * self.face_poses[index, 2, 3])
        tissue_db = self._tissue.echo_db(depth_mm, _ACROSS_MM + slide_mm, interfaces.articular_mm[1])
        rng = np.random.default_rng([self.seed, 2, index])
        return resize(render(rng, tissue_db, interfaces, self.look, _RENDER_MM), self.size, self.size)

    def true_labels(self, index: int) -> np.ndarray:
        shares = self.interfaces[index].masks(_RENDER_SHAPE[0], _RENDER_MM[0])
        return label_map(*(resize(share, self.size, self.size) > 0.5 for share in shares))

    def frame_fields(self) -> list[dict[str, str]]:
        anatomy_to_tracker = self._reference_to_tracker @ self.anatomy_to_reference
        probes = anatomy_to_tracker @ self._tracked_faces @ np.linalg.inv(self._face_to_probe)
        return [
            {
                "ProbeToTrackerTransform": format_matrix(probe),
                "ProbeToTrackerTransformStatus": "OK",
                "ReferenceToTrackerTransform": format_matrix(self._reference_to_tracker),
                "ReferenceToTrackerTransformStatus": "OK",
                "Timestamp": f"{100 + index / FRAME_RATE:.6f}",
                "ImageStatus": "OK",
            }
            for index, probe in enumerate(probes)
        ]

    def true_surface(self) -> Surface:
        """The articular surface, where the sweep's own coordinates put it."""
        return self.humerus.articular_surface().moved(self.anatomy_to_reference)

    def mri(self) -> Surface:
        return self.humerus.cartilage_solid().moved(self._anatomy_to_mri)

    def insonified_points(self, within_deg: float = 30) -> np.ndarray:
        """Where scan lines met cartilage no further than `within_deg` from square on."""
        points = []
        for pose, hit in zip(self.face_poses, self.interfaces, strict=True):
            met = (hit.bone_mm[1] > hit.articular_mm[1] + 0.3) & (
                hit.articular_cos[1] >= np.cos(np.radians(within_deg))
            )
            in_face = np.column_stack([_ACROSS_MM, hit.articular_mm[1], 0 * _ACROSS_MM])[met]
            points.append(apply(self.anatomy_to_reference @ pose, in_face))
        return np.vstack(points)

    def write(self, folder: Path, progress: Progress = silent, with_truth: bool = True) -> None:
        def frame(index: int) -> np.ndarray:
            progress("Simulating", index + 1, len(self))
            return self.frame(index)

        fields, indices = self.frame_fields(), range(len(self))
        # PLUS records live video uncompressed.
        write_sequence(folder / SWEEP, map(frame, indices), fields, compress=False)
        write_device_set(folder / CONFIG, self.image_to_probe)
        write_stl(folder / MRI, self.mri())
        if with_truth:
            write_sequence(folder / MASKS, map(self.true_labels, indices), fields)
            write_stl(folder / TRUE_SURFACE, self.true_surface())
