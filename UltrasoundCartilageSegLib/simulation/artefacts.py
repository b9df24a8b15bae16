"""Echoes that are not anatomy."""

import cv2
import numpy as np

from .bmode import RENDER_MM, Interfaces
from .noise import blur_curve, log_uniform, smooth_field


def add_ghosts(rng: np.random.Generator, picture: np.ndarray, interfaces: Interfaces) -> None:
    """The mirror image and reverberations that a strong reflector throws into its own shadow."""
    rows, columns = picture.shape
    bone = np.minimum(interfaces.bone_mm[1] / RENDER_MM[0], 2 * rows).astype(np.float32)
    row_map, column_map = np.mgrid[:rows, :columns].astype(np.float32)
    mirrored = rng.random() < 0.45
    source = 2 * bone - row_map if mirrored else row_map - rng.uniform(40, 120)
    ghost = cv2.remap(picture, column_map, source.astype(np.float32), cv2.INTER_LINEAR)
    patches = np.clip(0.6 + 0.4 * smooth_field(rng, (rows, columns), (60, 35)), 0, 1)
    ghost = cv2.GaussianBlur(ghost, (0, 0), 2) * patches * rng.uniform(0.2, 0.6 if mirrored else 0.9)
    np.maximum(picture, ghost * (row_map > bone + 4), out=picture)


def add_clutter(
    rng: np.random.Generator, picture: np.ndarray, tissue: np.ndarray, bone_mm: np.ndarray, most: float
) -> None:
    """Side lobes and steered beams fill a shadow's rim with what looks like `tissue`, up to a share."""
    rows, columns = picture.shape
    below_mm = np.arange(rows, dtype=np.float32)[:, None] * np.float32(RENDER_MM[0]) - bone_mm
    lit = cv2.resize(
        (below_mm < 0).astype(np.float32), (columns // 4, rows // 8), interpolation=cv2.INTER_AREA
    )
    reach = log_uniform(rng, 1, 9) / (8 * RENDER_MM[0])
    lit = cv2.GaussianBlur(lit, (0, 0), sigmaX=reach * rng.uniform(0.4, 1.2), sigmaY=reach)
    share = np.clip(2 * cv2.resize(lit, (columns, rows)), 0, 1) * np.float32(rng.uniform(0.4, 1) * most)
    share *= np.clip(1 + 0.2 * smooth_field(rng, (rows, columns), (30, 20)), 0, 1)
    level, own = (cv2.blur(each, (7, 15)) for each in (tissue.astype(np.float32), picture))
    is_open = (below_mm > 0) | np.isinf(bone_mm)  # cartilage stays dark
    picture += np.maximum(share - own / (level + 1), 0) * tissue * is_open


def add_metal(rng: np.random.Generator, picture: np.ndarray, masks: np.ndarray) -> None:
    """A wire, screw or plate above the bone: a bright face, then a ladder of reverberations."""
    rows, columns = picture.shape
    left, width = rng.integers(columns - 8), round(log_uniform(rng, 1.5, 12) / RENDER_MM[1])
    span = np.s_[left : left + width]
    bone_rows = np.flatnonzero(masks[:, :, span].any((0, 2)))
    top = max((bone_rows[0] if len(bone_rows) else rows // 2) - rng.integers(8, 50), 8)
    below = np.arange(rows - top, dtype=np.float32)[:, None]
    rungs = np.cos(below * np.pi / rng.uniform(5, 22)) ** 4 * np.exp(-below / rng.uniform(15, 120))
    ladder = picture.copy()
    ladder[top:, span] = 0.25 * picture[top:, span] + rungs * rng.uniform(170, 280)
    near = np.s_[top - 3 :, max(left - 3, 0) : left + width + 3]
    picture[near] = cv2.GaussianBlur(ladder, (0, 0), 1.3)[near]
    masks[:, :, span] = 0


def lost_contact(rng: np.random.Generator, columns: int) -> np.ndarray:
    centre = rng.choice([0, columns, int(rng.integers(columns))])
    lost = np.abs(np.arange(columns) - centre) < rng.uniform(0.02, 0.22) * columns
    return 1 - blur_curve(lost, rng.uniform(1, 9)) * np.float32(rng.uniform(0.4, 1))


def water_bath(rng: np.random.Generator, tissue_db: np.ndarray) -> np.ndarray:
    """Wires and a tank's floor: bright echoes with no tissue above them."""
    rows, columns = tissue_db.shape
    picture = np.zeros((rows, columns), np.float32)
    for _ in range(rng.integers(0, 10)):
        centre = (int(rng.integers(columns)), int(rng.integers(rows)))
        axes = (int(log_uniform(rng, 2, 14 if rng.random() < 0.8 else 90)), int(rng.integers(1, 6)))
        cv2.ellipse(picture, centre, axes, rng.normal(0, 14), 0, 360, (rng.uniform(60, 300),), -1)
    picture *= np.clip(1 + 0.3 * smooth_field(rng, (rows, columns), (3, 4)), 0, 2)
    return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.6, 2))
