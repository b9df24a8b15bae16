"""What makes a simulated scan harder than a tidy one."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from ..core.acoustics import SCANNER_SPEED_M_S
from ..core.errors import InputError
from .limb_motion import LimbMotion

INJURIES = ("step", "gap", "step-and-gap", "hinged", "impacted", "comminuted", "missing", "defect", "flap")
CARTILAGE_INJURIES = ("defect", "flap")
JOINTS = ("plain", "child", "ridged", "worn", "bare")

_EVERYDAY_SHIFT_MM = (0.5, 1.5)  # of a limb that settles, too little for the examiner to notice
_EVERYDAY_ROTATION_DEG = (0.3, 1.5)  # likewise
_EVERYDAY_MOTION_FRAMES = 8  # the longest that it takes: about a quarter of a second
_SIZES = ("drift_mm", "tracker_wander_mm", "tracker_wander_deg", "uneven_speed", "pressure_mm", "faint_share")


class Stream(IntEnum):
    """Separate random streams, so that one hardship changes nothing else. The humerus has stream 0."""

    SETUP = 1
    SPECKLE = 2
    BODIES = 3
    CONTACT = 4
    CALIBRATION = 5
    PRESET = 6
    MOTIONS = 7
    DRIFT = 8
    WANDER = 9
    PACE = 10
    PRESSURE = 11
    FAINT = 12
    JOINT = 13


@dataclass(frozen=True)
class Hardships:
    """What makes a scan harder than an intact humerus that lies still under a perfect calibration.

    Attributes:
        step_mm: A fracture's step, along the surface's normal.
        gap_mm: A fracture's gap.
        other_bones: Whether the radial head and the coronoid are in view.
        calibration_error_mm: How far the written calibration misplaces a pixel, on average.
        lag_s: How far the poses lag behind the images.
        tissue_speed_m_s: The true speed of sound above the cartilage.
        dropouts: Whether tracking and skin contact are lost at times.
        motions: Of the limb against its reference marker.
        drift_mm: How far the limb creeps besides, between the first frame and the last.
        tracker_wander_mm: The RMS of an error in the probe marker's position that lasts for several
            frames. It adds to the independent error that every pose has.
        tracker_wander_deg: Likewise in the marker's rotation, which moves the image by its lever arm.
        uneven_speed: The spread of the hand's speed, as a share of its mean. From about 0.6 it pauses.
        pressure_mm: How far the limb gives between the probe's lightest touch and its firmest. The soft
            tissue is squeezed by several times as much.
        faint_share: The share of frames, in runs of 5 to 25, whose interfaces echo weakly.
        varied_anatomy: Whether the humerus may be anyone's, from a child's to a large adult's, instead
            of one near the adult mean.
        injury: One of `INJURIES`, whose size, place and direction the seed decides. It takes the place of
            `step_mm` and `gap_mm`.
        joint: One of `JOINTS`: a child's thick cartilage over uneven bone, smooth ridges or grooves, thin
            patches over uneven bone, or bone with no cartilage.
    """

    step_mm: float = 0.0
    gap_mm: float = 0.0
    other_bones: bool = False
    calibration_error_mm: float = 0.0
    lag_s: float = 0.0
    tissue_speed_m_s: float = SCANNER_SPEED_M_S
    dropouts: bool = False
    motions: tuple[LimbMotion, ...] = ()
    drift_mm: float = 0.0
    tracker_wander_mm: float = 0.0
    tracker_wander_deg: float = 0.0
    uneven_speed: float = 0.0
    pressure_mm: float = 0.0
    faint_share: float = 0.0
    varied_anatomy: bool = False
    injury: str | None = None
    joint: str = "plain"

    def __post_init__(self) -> None:
        for name in _SIZES:
            if not 0 <= getattr(self, name) < np.inf:
                raise InputError(f"{name} is {getattr(self, name)}. It must be 0 or a positive number.")
        if self.faint_share > 1:
            raise InputError(f"faint_share is {self.faint_share}. It must be a share, from 0 to 1.")
        if self.injury not in (None, *INJURIES):
            raise InputError(f"There is no injury called '{self.injury}'. Choose from {', '.join(INJURIES)}.")
        if self.joint not in JOINTS:
            raise InputError(f"There is no joint called '{self.joint}'. Choose from {', '.join(JOINTS)}.")
        if self.injury and (self.step_mm or self.gap_mm):
            raise InputError("The seed decides an injury's size. Give either an injury, or a step and a gap.")
        if self.joint == "bare" and self.injury in CARTILAGE_INJURIES:
            raise InputError(
                f"A bare bone has no cartilage for a {self.injury}. Choose another injury or joint."
            )

    @classmethod
    def rough(cls, seed: int = 0, **changes: Any) -> "Hardships":
        """What an everyday scan of an intact elbow has to put up with, on a well calibrated system.

        Args:
            seed: Decides the limb's one small motion.
            **changes: Attributes to set otherwise, such as `motions=()` or `step_mm=2`.
        """
        rng = np.random.default_rng([seed, Stream.PRESET])
        motion = LimbMotion.random(
            rng,
            rng.uniform(*_EVERYDAY_SHIFT_MM),
            rng.uniform(*_EVERYDAY_ROTATION_DEG),
            over_frames=int(rng.integers(_EVERYDAY_MOTION_FRAMES)) + 1,
        )
        everyday = cls(
            motions=(motion,),
            drift_mm=0.3,
            tracker_wander_mm=0.08,
            tracker_wander_deg=0.08,
            uneven_speed=0.7,
            pressure_mm=0.25,
            faint_share=0.15,
            varied_anatomy=True,
        )
        return replace(everyday, **changes)
