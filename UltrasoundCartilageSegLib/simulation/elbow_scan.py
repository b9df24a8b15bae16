"""A tracked sweep over a simulated elbow, with everything that is true about it."""

import copy
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.acoustics import SCANNER_SPEED_M_S
from ..core.contours import label_map
from ..core.errors import InputError
from ..core.progress import Progress, silent
from ..core.surface import Surface
from ..core.transforms import apply, random_rigid
from ..io.device_set import write_device_set
from ..io.meshes import write_stl
from ..io.output import write_json
from ..io.sequence_writer import write_sequence
from .artefacts import lost_contact
from .bmode import IMAGE_PLANE, Appearance, Interfaces, render
from .faint_frames import faint_runs, fainter
from .forearm import forearm
from .fracture import Fracture
from .hardships import Hardships, Stream
from .humerus import JOINT_RADIUS_MM, Anatomy, Humerus
from .injuries import random_injury, sized_fracture
from .joints import awkward
from .limb_motion import LimbMotion, drift, hand_places, limb_places, timed
from .probe import FIELD_MM, LINE_MM, SAMPLE_MM, SAMPLES, TYPICAL_DEPTH_MM, Probe
from .probe_motion import PROTOCOLS, Pass, delayed, hand_path, hand_pressure, hand_speeds, with_tracker_noise
from .ray_casting import cast, scan_lines
from .soft_tissue import SoftTissue
from .tracker import FRAME_RATE, Markers, miscalibration, wander
from .true_fracture import TrueFracture
from .varied_humerus import VariedHumerus

SWEEP = "elbow.igs.mha"
CONFIG = "device-set.xml"
MASKS = "true-masks.igs.mha"
MRI = "mri.stl"
TRUE_SURFACE = "true-surface.stl"
TRUE_MOTIONS = "true-motions.json"
TRUE_FRACTURE = "true-fracture.json"
FILES = (SWEEP, CONFIG, MASKS, MRI, TRUE_SURFACE, TRUE_MOTIONS, TRUE_FRACTURE)

_MOTIONS_FORMAT_VERSION = 1  # of the file of true motions
_START_TIME_S = 100  # timestamps do not start at 0, just as a recording's do not
_BETWEEN_SWEEPS_S = 20  # about what it takes to bend the arm and find the next window
_SQUEEZE_PER_GIVE = 6  # soft tissue yields this many times as far as the supported limb does
_CONTACT_SPELL_FRAMES = 25  # with dropouts, contact is poor for one such spell in four
_CONTACT_ONSET_MM = 2  # the depth at which lost contact has its full effect
_TRACKING_CYCLE_FRAMES = 90  # with dropouts, the marker is hidden once in each such cycle
_TRACKED_FRAMES = 78  # after this many frames of it
_LEAST_CARTILAGE_MM = 0.3  # a scan line through less has only grazed the cartilage's rim
_SLACK_MM = 6  # a fragment raised by a chosen step or gap has this much room under skin that stays put
_FIELD_DEG = 45  # from square on; surface that was met more steeply is outside the scanned field


class ElbowScan:
    """One simulated sweep, whose frames are rendered on demand.

    Args:
        seed: Decides the anatomy, the probe's path and the images.
        frames: How many to record, over all passes.
        size: Each frame's width and height, in pixels.
        passes: The strokes, or a key of `PROTOCOLS`. The joint is wider than the probe, so by default one
            stroke covers each side.
        look: The scanner's appearance. By default it is a fairly crisp one, drawn from the seed.
        hardships: A fracture, calibration error and the like.
        bone: Stands in for the humerus. It needs `width_mm`, `anatomy`, `articular_surface` and
            `cartilage_solid`. To be injured or given another joint, it must be a `Humerus`.
        probe: By default a linear one.

    Attributes:
        bodies: The bones and fragments that the beam can meet.
        fracture: The break, if there is one.
        face_poses: (frames, 4, 4) true transforms from the probe's face to the anatomy, wherever it lies.
        anatomy_to_reference: (4, 4) true pose of the anatomy in the sweep's coordinates, where it first lay.
        image_to_probe: (4, 4) calibration as it is written, with any error.
        motions: The limb's, in order and each with its frame. Drift and pressure are not among them.
        limb_poses: (frames, 4, 4) transforms in the sweep's coordinates, from where the limb first lay to
            where it lies in each frame. They include drift and pressure.
        faintness: (frames,) 0 for a clear frame, and up to 1 for a faint one.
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
        probe: Probe | None = None,
    ) -> None:
        self.seed = seed
        self.size = size
        self.hardships = hardships or Hardships()
        self.probe = probe or Probe()
        self._sweep_key: tuple[int, ...] = ()  # sets a later sweep's random draws apart
        self._start_s: float = _START_TIME_S
        humerus = bone or (VariedHumerus if self.hardships.varied_anatomy else Humerus)(seed)
        self.humerus = awkward(self._rng(Stream.JOINT), humerus, self.hardships.joint)
        self.fracture: Fracture | None = None
        self.bodies = self._bodies(self._rng(Stream.BODIES))

        rng = self._rng(Stream.SETUP)
        self.anatomy_to_reference = random_rigid(rng, reach_mm=60)
        self._anatomy_to_mri = random_rigid(rng, reach_mm=80)
        self._tissue = SoftTissue(rng)
        self.look = look or _crisp_appearance(rng)
        path = self._hand_path(rng, passes, frames)
        self._markers = Markers(rng)
        error = miscalibration(self._rng(Stream.CALIBRATION), self.hardships.calibration_error_mm)
        self.image_to_probe = self._markers.face_to_probe @ error @ self.probe.image_to_face(size)
        self._sweep_along(rng, path)

    def __len__(self) -> int:
        return len(self.face_poses)

    def another_sweep(
        self,
        passes: list[Pass] | str = "distal",
        motions: tuple[LimbMotion, ...] = (),
        frames: int | None = None,
    ) -> "ElbowScan":
        """The next sweep over the same bone, with the same probe, calibration, markers and hardships.

        Its truth refers to where the limb lay at the start of the first sweep. The forearm's bones are
        left out, as flexing the elbow takes them out of the window.

        Args:
            passes: The strokes, or a key of `PROTOCOLS`.
            motions: Of the limb, from that first place. One in frame 0 displaces it for the whole sweep.
            frames: How many to record. By default as many as in this sweep.
        """
        later = copy.copy(self)
        vars(later).pop("interfaces", None)
        later.hardships = replace(self.hardships, motions=motions, other_bones=False)
        later.bodies = self.bodies[:-1] if self.hardships.other_bones else self.bodies
        later._sweep_key = (*self._sweep_key, len(self))
        later._start_s = self._start_s + len(self) / FRAME_RATE + _BETWEEN_SWEEPS_S
        rng = later._rng(Stream.SETUP)
        later._sweep_along(rng, later._hand_path(rng, passes, frames or len(self)))
        return later

    @cached_property
    def interfaces(self) -> list[Interfaces]:
        """For each frame, where its scan lines meet cartilage and bone."""
        speed, probe = self.hardships.tissue_speed_m_s, self.probe
        return [
            cast(self.bodies, pose, probe.across_mm, FIELD_MM, speed, probe.curvature_per_mm)
            for pose in self.face_poses
        ]

    def frame(self, index: int) -> np.ndarray:
        """Render one 8-bit image, `size` pixels square.

        Args:
            index: The frame's number, from 0.
        """
        interfaces = self.interfaces[index]
        across_mm = self.probe.across_mm * np.float32(self.probe.spread)
        rows, _ = np.indices((SAMPLES, len(across_mm)), np.float32)
        depth_mm = (rows + 0.5) * np.float32(SAMPLE_MM)
        # The texture slides with the probe, so neighbouring frames resemble each other.
        lateral_mm, _, proximal_mm = self.face_poses[index, :3, 3]
        slide_mm = np.float32(lateral_mm + 0.5 * proximal_mm)
        squeeze = np.float32(np.exp(self._squeeze_mm[index] / TYPICAL_DEPTH_MM))
        tissue_db = self._tissue.echo_db(
            depth_mm * squeeze, across_mm + slide_mm, interfaces.articular_mm[IMAGE_PLANE] * squeeze
        )
        look = fainter(self.look, float(self.faintness[index]))
        image = render(self._rng(Stream.SPECKLE, index), tissue_db, interfaces, look, (SAMPLE_MM, LINE_MM))
        spell = index // _CONTACT_SPELL_FRAMES
        if self.hardships.dropouts and spell % 4 == 2:
            contact = lost_contact(self._rng(Stream.CONTACT, spell), len(across_mm))
            onset = np.minimum(depth_mm / _CONTACT_ONSET_MM, 1)
            image = (image * (1 - (1 - contact) * onset)).astype(image.dtype)
        return self.probe.scan_converted(image, self.size)

    def true_labels(self, index: int) -> np.ndarray:
        """One frame's label map, in which 1 is cartilage and 2 is bone.

        Args:
            index: The frame's number, from 0.
        """
        shares = self.interfaces[index].masks(SAMPLES, SAMPLE_MM)
        return label_map(*(self.probe.scan_converted(share, self.size) > 0.5 for share in shares))

    def frame_fields(self) -> list[dict[str, str]]:
        """Each frame's tracking and time, as PLUS writes them into a sequence file."""
        return [
            self._markers.fields(pose, self._start_s + index / FRAME_RATE, self._is_marker_hidden(index))
            for index, pose in enumerate(self._probe_to_tracker)
        ]

    def true_surface(self) -> Surface:
        """The articular surface, broken if the bone is, in the sweep's coordinates where it first lay."""
        surface = self.fracture.broken_surface() if self.fracture else self.humerus.articular_surface()
        return surface.moved(self.anatomy_to_reference)

    def mri(self) -> Surface:
        """The intact cartilage as a closed shell, or all of a bare bone, in an unrelated pose."""
        return self.humerus.cartilage_solid().moved(self._anatomy_to_mri)

    def insonified_points(self, within_deg: float = 30) -> np.ndarray:
        """Where scan lines met cartilage, as (points, 3) millimetres on `true_surface`.

        Args:
            within_deg: The furthest from square on that a scan line may have met it.
        """
        return np.vstack(
            [self.met_points(index, within_deg, _LEAST_CARTILAGE_MM) for index in range(len(self))]
        )

    def met_points(self, index: int, within_deg: float, cartilage_mm: float = 0) -> np.ndarray:
        """Where one frame's scan lines met any body, as (points, 3) in `true_surface`'s coordinates.

        Args:
            index: The frame's number, from 0.
            within_deg: The furthest from square on that a scan line may have met it.
            cartilage_mm: The least cartilage that it must have crossed.
        """
        hit = self.interfaces[index]
        starts, beams = scan_lines(self.probe.across_mm, self.probe.curvature_per_mm)
        is_facing = np.isfinite(hit.articular_mm) & (hit.articular_cos >= np.cos(np.radians(within_deg)))
        met = (is_facing & (hit.bone_mm >= hit.articular_mm + cartilage_mm))[IMAGE_PLANE]
        depth_mm = hit.articular_mm[IMAGE_PLANE, met] * (self.hardships.tissue_speed_m_s / SCANNER_SPEED_M_S)
        in_face = starts[met] + depth_mm[:, None] * beams[met]
        return apply(self.anatomy_to_reference @ self.face_poses[index], in_face)

    def true_fracture(self) -> TrueFracture | None:
        """The injury's lines and fragments, and which parts of them this sweep reached. None if intact."""
        if not self.fracture:
            return None
        tracked = (index for index in range(len(self)) if not self._is_marker_hidden(index))
        met = [self.met_points(index, _FIELD_DEG) for index in tracked]
        return TrueFracture.of(self.fracture, self.anatomy_to_reference, np.vstack(met))

    def write(self, folder: Path, progress: Progress = silent, with_truth: bool = True) -> None:
        """Write the sweep, its device set and the "MRI".

        Args:
            folder: An existing folder. Files with the names in `FILES` are replaced.
            progress: Is told of each frame.
            with_truth: Whether to write the true masks, surface, motions and fracture too.
        """

        def frame(index: int) -> np.ndarray:
            progress("Simulating", index + 1, len(self))
            return self.frame(index)

        fields = self.frame_fields()
        indices = range(len(self))
        # PLUS records live video uncompressed.
        write_sequence(folder / SWEEP, map(frame, indices), fields, compress=False)
        fan = self.probe.fan(self.size) if self.probe.states_fan else None
        write_device_set(folder / CONFIG, self.image_to_probe, fan)
        write_stl(folder / MRI, self.mri())
        if with_truth:
            write_sequence(folder / MASKS, map(self.true_labels, indices), fields)
            write_stl(folder / TRUE_SURFACE, self.true_surface())
            write_json(folder / TRUE_MOTIONS, self._true_motions())
            if truth := self.true_fracture():
                write_json(folder / TRUE_FRACTURE, truth.to_dict())

    def _true_motions(self) -> dict[str, Any]:
        return {
            "format_version": _MOTIONS_FORMAT_VERSION,
            "anatomy_to_reference": self.anatomy_to_reference.tolist(),
            "motions": [asdict(each) for each in self.motions],
            "limb_poses": self.limb_poses.round(9).tolist(),
        }

    def _rng(self, stream: Stream, *numbers: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, *numbers, *self._sweep_key])

    def _hand_path(self, rng: np.random.Generator, passes: list[Pass] | str, frames: int) -> np.ndarray:
        """The poses of the probe's face that the hand intends, on the anatomy."""
        if isinstance(passes, str):
            if passes not in PROTOCOLS:
                raise InputError(
                    f"There are no passes called '{passes}'. Choose from {', '.join(PROTOCOLS)}."
                )
            passes = PROTOCOLS[passes](self.humerus.width_mm)
        speeds = hand_speeds(self._rng(Stream.PACE), frames, self.hardships.uneven_speed)
        joint_radius_mm = JOINT_RADIUS_MM * getattr(self.humerus, "scale", 1)
        skin_radius_mm = rng.uniform(21, 27) + (joint_radius_mm - JOINT_RADIUS_MM) + self._swelling_mm()
        return hand_path(rng, passes, speeds, skin_radius_mm, joint_radius_mm)

    def _swelling_mm(self) -> float:
        """How far an injury lifts the skin, so that no fragment comes through it."""
        if not self.fracture:
            return 0.0
        surfaces = self.fracture.broken_surface(), self.fracture.surface
        after_mm, before_mm = (each.vertices[:, 1].max() for each in surfaces)
        slack_mm = 0 if self.hardships.injury else _SLACK_MM
        return max(float(after_mm - before_mm) - slack_mm, 0.0)

    def _sweep_along(self, rng: np.random.Generator, path: np.ndarray) -> None:
        """Work out where the limb and the probe really are in each frame, and what the tracker reports."""
        hardships, frames = self.hardships, len(path)
        self.faintness = faint_runs(self._rng(Stream.FAINT), frames, hardships.faint_share)
        give_mm = hardships.pressure_mm * hand_pressure(self._rng(Stream.PRESSURE), frames)
        self._squeeze_mm = _SQUEEZE_PER_GIVE * give_mm
        beams = path[:, :3, 1]
        pressed = path.copy()
        pressed[:, :3, 3] += (give_mm + self._squeeze_mm)[:, None] * beams
        given = np.tile(np.eye(4), (frames, 1, 1))
        given[:, :3, 3] = give_mm[:, None] * beams

        self.motions = timed(self._rng(Stream.MOTIONS), hardships.motions, frames)
        motions = [*self.motions, drift(self._rng(Stream.DRIFT), hardships.drift_mm, frames)]
        times = np.arange(frames)
        limb = limb_places(motions, times) @ given
        self.limb_poses = self.anatomy_to_reference @ limb @ np.linalg.inv(self.anatomy_to_reference)
        self.face_poses = np.linalg.inv(limb) @ hand_places(motions, times) @ pressed

        # The limb's motions are delayed by their formula, since a spline would ring around a jump.
        lag_frames = hardships.lag_s * FRAME_RATE
        lagging = hand_places(motions, (times - lag_frames).clip(0, frames - 1)) @ delayed(
            pressed, lag_frames
        )
        anatomy_to_tracker = self._markers.reference_to_tracker @ self.anatomy_to_reference
        faces = anatomy_to_tracker @ with_tracker_noise(rng, lagging)
        errors = wander(
            self._rng(Stream.WANDER), frames, hardships.tracker_wander_mm, hardships.tracker_wander_deg
        )
        self._probe_to_tracker = faces @ np.linalg.inv(self._markers.face_to_probe) @ errors

    def _is_marker_hidden(self, index: int) -> bool:
        return self.hardships.dropouts and index % _TRACKING_CYCLE_FRAMES >= _TRACKED_FRAMES

    def _bodies(self, rng: np.random.Generator) -> list[Anatomy]:
        anatomy, hardships = self.humerus.anatomy(), self.hardships
        if hardships.injury:
            self.fracture = random_injury(rng, self.humerus, anatomy, hardships.injury)
        elif hardships.step_mm or hardships.gap_mm:
            self.fracture = sized_fracture(rng, self.humerus, anatomy, hardships.step_mm, hardships.gap_mm)
        bodies = self.fracture.bodies() if self.fracture else [anatomy]
        if self.hardships.other_bones:
            bodies.append(forearm(rng, self.humerus, anatomy))
        return bodies


def _crisp_appearance(rng: np.random.Generator) -> Appearance:
    return Appearance(
        axial_sigma_mm=rng.uniform(0.06, 0.1),
        cartilage_db=-rng.uniform(12, 24),
        surface_echo_db=rng.uniform(-4, 8),
        bone_echo_db=rng.uniform(10, 19),
        looks=int(rng.integers(1, 4)),
    )
