"""The radial head and the coronoid, which a sweep from the front also sees."""

from dataclasses import replace

import numpy as np

from .humerus import Anatomy, Humerus

_JOINT_SPACE_MM = 0.15


def forearm(rng: np.random.Generator, humerus: Humerus, anatomy: Anatomy) -> Anatomy:
    """Both bones of a straight arm, on the humerus's grid and hollowed out to fit it."""
    x, y, z = anatomy.axes()
    cartilage_mm = float(rng.uniform(0.8, 1.3))

    centre_mm, radius_mm = 0.3 * humerus.width_mm, float(rng.uniform(9.5, 11.5))
    top_mm = 1.8 - humerus.radius_mm(centre_mm, 90)
    from_axis = np.hypot(x - centre_mm, y - float(rng.uniform(0, 1.5)))
    neck = np.clip((top_mm - z - 8) / 5, 0, 1)
    head = _rounded(from_axis - radius_mm + 3.5 * neck, z - top_mm, 2.0)
    head_bone = head + cartilage_mm * np.clip(1 - 3 * neck, 0, 1)

    groove_mm, reach_deg = -0.21 * humerus.width_mm, float(rng.uniform(35, 60))
    tip = (humerus.radius_mm(groove_mm, reach_deg) + 1) * np.exp(1j * np.radians(reach_deg))
    below_tip = -float(tip.imag) - z
    front = y - float(tip.real + rng.uniform(2.5, 4.5)) + 0.25 * below_tip + 0.03 * (x - groove_mm) ** 2
    coronoid = np.maximum(_rounded(front, -below_tip, 1.0), np.abs(x - groove_mm) - 9)
    coronoid_bone = coronoid + cartilage_mm * np.clip((3.5 - below_tip) / 2, 0, 1)

    hollow = _JOINT_SPACE_MM - anatomy.outer
    outer = np.maximum(np.minimum(head, coronoid), hollow)
    bone = np.maximum(np.minimum(head_bone, coronoid_bone), hollow + cartilage_mm)
    return replace(anatomy, outer=outer.astype(np.float32), bone=bone.astype(np.float32))


def _rounded(first: np.ndarray, second: np.ndarray, radius_mm: float) -> np.ndarray:
    """What is inside both fields, with the edge between them rounded."""
    first, second = first + radius_mm, second + radius_mm
    outside = np.hypot(np.maximum(first, 0), np.maximum(second, 0))
    return outside + np.minimum(np.maximum(first, second), 0) - radius_mm
