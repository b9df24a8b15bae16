"""A tracked sweep over a simulated elbow, with everything that is true about it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.acoustics import SCANNER_SPEED_M_S
from ..core.contours import label_map
from ..core.progress import Progress, silent
from ..core.resample import resize
from ..core.surface import Surface
from ..core.transforms import apply, format_matrix, random_rigid, rigid
from ..io.device_set import write_device_set
from ..io.meshes import write_stl
from ..io.sequence_writer import write_sequence
from .artefacts import lost_contact
from .bmode import Appearance, Interfaces, render
from .forearm import forearm
from .fracture import Fracture
from .humerus import Anatomy, Humerus
from .probe_motion import PROTOCOLS, Pass, delayed, hand_path, with_tracker_noise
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


@dataclass(frozen=True)
class Hardships:
    """What makes a scan harder than an intact humerus under a perfect calibration."""

    step_mm: float = 0.0
    gap_mm: float = 0.0
    other_bones: bool = False
    calibration_error_mm: float = 0.0
    lag_s: float = 0.0
    tissue_speed_m_s: float = SCANNER_SPEED_M_S
    dropouts: bool = False  # of tracking, and of contact


class ElbowScan:
    """By default the joint, which is wider than the probe, is covered by a stroke down each side.

    `bone` stands in for the humerus.
    """

    def __init__(
        self,
        seed: int = 0,
        frames: int = 450,
        size: int = 768,
        passes: list[Pass] | str = "side-by-side",
        look: Appearance | None = None,
        hardships: Hardships | None = None,
        bone: Any = None,
    ) -> None:
        self.seed, self.size, self.hardships = seed, size, hardships or Hardships()
        self.humerus: Humerus = bone or Humerus(seed)
        self.fracture: Fracture | None = None
        self.bodies = self._bodies(np.random.default_rng([seed, 3]))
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
        passes = PROTOCOLS[passes](self.humerus.width_mm) if isinstance(passes, str) else passes
        self.face_poses = hand_path(rng, passes, frames, rng.uniform(21, 27))
        pixel_mm = FIELD_MM / size
        self._image_to_face = np.diag([pixel_mm, pixel_mm, pixel_mm, 1])
        self._image_to_face[:2, 3] = (pixel_mm - FIELD_MM) / 2, pixel_mm / 2
        self._face_to_probe = rigid(rng.normal(0, 0.8, 3), rng.normal((0, 60, 20), 8))
        self.image_to_probe = self._face_to_probe @ self._miscalibration() @ self._image_to_face
        self._reference_to_tracker = rigid(rng.normal(0, 0.8, 3), np.array([80, -120, -1400.0]))
        self._tracked_faces = with_tracker_noise(
            rng, delayed(self.face_poses, self.hardships.lag_s * FRAME_RATE)
        )

    def __len__(self) -> int:
        return len(self.face_poses)

    @cached_property
    def interfaces(self) -> list[Interfaces]:
        speed = self.hardships.tissue_speed_m_s
        return [cast(self.bodies, pose, _ACROSS_MM, FIELD_MM, speed) for pose in self.face_poses]

    def frame(self, index: int) -> np.ndarray:
        interfaces = self.interfaces[index]
        depth_mm = (np.indices(_RENDER_SHAPE, np.float32)[0] + 0.5) * np.float32(_RENDER_MM[0])
        # The texture slides with the probe, so neighbouring frames resemble each other.
        slide_mm = np.float32(self.face_poses[index, 0, 3] + 0.5 * self.face_poses[index, 2, 3])
        tissue_db = self._tissue.echo_db(depth_mm, _ACROSS_MM + slide_mm, interfaces.articular_mm[1])
        rng = np.random.default_rng([self.seed, 2, index])
        picture = render(rng, tissue_db, interfaces, self.look, _RENDER_MM)
        if self.hardships.dropouts and index // 25 % 4 == 2:
            contact = lost_contact(np.random.default_rng([self.seed, 4, index // 25]), len(_ACROSS_MM))
            picture = (picture * (1 - (1 - contact) * np.minimum(depth_mm / 2, 1))).astype(picture.dtype)
        return resize(picture, self.size, self.size)

    def true_labels(self, index: int) -> np.ndarray:
        shares = self.interfaces[index].masks(_RENDER_SHAPE[0], _RENDER_MM[0])
        return label_map(*(resize(share, self.size, self.size) > 0.5 for share in shares))

    def frame_fields(self) -> list[dict[str, str]]:
        anatomy_to_tracker = self._reference_to_tracker @ self.anatomy_to_reference
        probes = anatomy_to_tracker @ self._tracked_faces @ np.linalg.inv(self._face_to_probe)
        return [
            {
                "ProbeToTrackerTransform": format_matrix(probe),
                "ProbeToTrackerTransformStatus": "MISSING"
                if self.hardships.dropouts and index % 90 > 77
                else "OK",
                "ReferenceToTrackerTransform": format_matrix(self._reference_to_tracker),
                "ReferenceToTrackerTransformStatus": "OK",
                "Timestamp": f"{100 + index / FRAME_RATE:.6f}",
                "ImageStatus": "OK",
            }
            for index, probe in enumerate(probes)
        ]

    def true_surface(self) -> Surface:
        """The articular surface, where the sweep's own coordinates put it."""
        surface = self.humerus.articular_surface()
        return (self.fracture.broken(surface) if self.fracture else surface).moved(self.anatomy_to_reference)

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

    def _bodies(self, rng: np.random.Generator) -> list[Anatomy]:
        anatomy, hardships = self.humerus.anatomy(), self.hardships
        if hardships.step_mm or hardships.gap_mm:
            self.fracture = Fracture.random(rng, self.humerus, hardships.step_mm, hardships.gap_mm)
        bodies = self.fracture.parts(anatomy) if self.fracture else [anatomy]
        return bodies + ([forearm(rng, self.humerus, anatomy)] if hardships.other_bones else [])

    def _miscalibration(self) -> np.ndarray:
        """A turn, a shift and two scales, which together move the picture by the stated error on average."""
        rng, middle = np.random.default_rng([self.seed, 5]), np.array([0, FIELD_MM / 2, 0])
        turn, shift, scales = rng.normal(0, 0.03, 3), rng.normal(0, 0.5, 3), rng.normal(0, 0.03, 2)
        places = rng.uniform(-FIELD_MM / 2, FIELD_MM / 2, (500, 3)) * (1, 1, 0)
        moved = np.cross(turn, places) + shift + places * [*scales, 0]
        share = self.hardships.calibration_error_mm / np.linalg.norm(moved, axis=1).mean()
        matrix = rigid(share * turn, np.zeros(3)) @ np.diag([*(1 + share * scales), 1, 1])
        matrix[:3, 3] = share * shift + middle - apply(matrix, middle)
        return matrix
