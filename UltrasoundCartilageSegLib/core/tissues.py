"""The tissues that a scan can reconstruct. All that differs between them is in this file."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from .acoustics import CARTILAGE_SPEED_M_S
from .errors import InputError

Side = Literal["articular", "bone"]  # of a reference model: the one facing the probe, or the one under it
Colour = tuple[float, float, float]  # red, green and blue, from 0 to 1


class Interface(IntEnum):
    """A boundary that is traced in each frame. The value is its row in a `Contour`."""

    ARTICULAR = 0  # the top of the cartilage
    BONE_SIDE = 1  # its underside, as displayed
    BONE = 2  # any bone's surface, bare or not


@dataclass(frozen=True)
class Tissue:
    """One tissue: a layer between two interfaces, or a single surface."""

    name: str  # also the name of the model's class that shows it
    outer: Interface  # the interface that faces the probe
    outer_side: Side  # the side of a reference model that matches `outer`
    colour: Colour  # of its segment in Slicer
    least_peak_probability: float  # no frame vouches for a band that never reaches this
    least_shared_probability: float  # a fainter band extends the surface if neighbouring frames average this
    denying_fall: float  # a frame denies a place whose log-odds are this far under its best nearby
    least_vouched_share: float  # of a small piece of surface; faint candidates may make up the rest
    widest_span_mm: float  # between two frames that a surface is drawn across
    passes_agree_mm: float  # passes this close need no refinement
    passes_conflict_mm: float  # passes this far apart cannot be merged
    outline_slack_mm: float  # how far a sloppy outline may stray from its usual place on the echo
    inner: Interface | None = None  # a layer's underside
    speed_m_s: float | None = None  # of sound within a layer
    least_jitter_mm: float = 0.0  # of its contours from frame to frame, even under exact poses
    trim_mm: float = 0.0  # how much of a fading end of a band, or rim of a surface, may be trimmed
    is_joint_surface: bool = False  # whether to look for the forearm's bones
    if_not_found: str = "check the depth"  # what else to try, as the end of a sentence

    @property
    def interfaces(self) -> tuple[Interface, ...]:
        """From the probe downwards."""
        return (self.outer,) if self.inner is None else (self.outer, self.inner)


CARTILAGE = Tissue(
    "cartilage",
    outer=Interface.ARTICULAR,
    inner=Interface.BONE_SIDE,
    outer_side="articular",
    colour=(0.44, 0.72, 0.82),
    least_peak_probability=0.9,  # dark muscle on bone can look like cartilage, but seldom this much
    least_shared_probability=0.85,  # likewise
    denying_fall=4.0,  # it fades by nearly this much where it tapers
    least_vouched_share=0.5,  # where most frames doubt it, it is usually something else
    widest_span_mm=3.0,  # a wider one could hide a fragment
    passes_agree_mm=0.1,  # about the scatter of its contours
    passes_conflict_mm=0.45,  # would pass for the smallest step that is reported
    outline_slack_mm=0.65,  # half a millimetre, and the scatter of the echo itself
    speed_m_s=CARTILAGE_SPEED_M_S,
    trim_mm=3.5,  # where cartilage tapers out, the network tends to carry on over bare bone
    is_joint_surface=True,
    if_not_found="use --tissue bone for bare bone",
)
BONE = Tissue(
    "bone",
    outer=Interface.BONE,
    outer_side="bone",
    colour=(0.95, 0.84, 0.57),
    least_peak_probability=0.7,  # a real bone's echo is often faint
    least_shared_probability=0.5,  # its flanks fade slowly as they turn from the beam
    denying_fall=3.0,  # more admits flanks whose echo is smeared
    least_vouched_share=0.05,  # deep bone is faint for centimetres on end
    widest_span_mm=5.0,  # a shaft changes little over this, and is swept fast
    passes_agree_mm=0.2,  # twice cartilage's, since its echo is thicker
    passes_conflict_mm=0.9,  # likewise
    outline_slack_mm=0.85,  # likewise, the brightest depth of a thick echo scatters more
    least_jitter_mm=0.12,  # the middle of its thick echo wanders for several frames at a time
)
TISSUES = {tissue.name: tissue for tissue in (CARTILAGE, BONE)}

# For segments that are none of the tissues above. They are taken in turn.
_OTHER_COLOURS = ((0.87, 0.51, 0.4), (0.25, 0.55, 0.85), (0.95, 0.9, 0.25), (0.3, 0.7, 0.45))


def tissue_named(name: str) -> Tissue:
    """Look a tissue up.

    Args:
        name: A key of `TISSUES`.
    """
    if name not in TISSUES:
        raise InputError(f"There is no tissue '{name}'. Choose {' or '.join(TISSUES)}.")
    return TISSUES[name]


def tissue_with(interface: Interface) -> Tissue:
    """The tissue that an interface bounds.

    Args:
        interface: Its outer or inner one.
    """
    return next(tissue for tissue in TISSUES.values() if interface in tissue.interfaces)


def tissue_colour(name: str, index: int = 0) -> Colour:
    """The colour for a segment.

    Args:
        name: The segment's name, which need not be a tissue's.
        index: Its place among the segments, so that neighbours differ.
    """
    return TISSUES[name].colour if name in TISSUES else _OTHER_COLOURS[index % len(_OTHER_COLOURS)]
