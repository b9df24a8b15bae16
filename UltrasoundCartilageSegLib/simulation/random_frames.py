"""Widely randomised 2D frames with their true masks: what the bundled model learns from."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum

import numpy as np

from ..core.resample import resize
from .artefacts import add_clutter, add_ghosts, add_metal, lost_contact, water_bath
from .bmode import RENDER_MM, Appearance, Interfaces, faded_db, render
from .elbow_sections import elbow_interfaces
from .noise import log_uniform, smooth_curve
from .random_anatomy import break_across_slices, random_interfaces
from .screens import cut_outline, draw_screen_furniture, process, tilt, unfamiliar
from .soft_tissue import SoftTissue


class Breadth(IntEnum):
    """Each level holds the one before. The bundled model learns them in this order."""

    CRISP = 0  # every interface is as crisp as the scanner allows
    SUBTLE = 1  # hazy cartilage with a soft surface, and fading bone
    UNEVEN = 2  # contrast that comes and goes, whole elbows, and pictures that are not scans
    CLUTTERED = 3  # shadows that are partly filled in, and bone that shows mostly by its shadow


def random_frame(
    rng: np.random.Generator,
    shape: tuple[int, int],
    pixel_mm: tuple[float, float],
    breadth: Breadth = Breadth.CLUTTERED,
    textures: Sequence[np.ndarray] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """An 8-bit frame and its (cartilage, bone) masks, where 255 is a fully covered pixel.

    `textures` are pictures of real soft tissue, from `soft_tissue.texture_of`, to use in some frames.
    """
    rows, columns = (round(n * p / r) for n, p, r in zip(shape, pixel_mm, RENDER_MM, strict=True))
    # The picture fills the frame, or only a part of it as on a screen capture.
    top, left, bottom, right = (
        round(rng.uniform(0, share) * size) if rng.random() < 0.35 else 0
        for share, size in ((0.2, rows), (0.22, columns), (0.2, rows), (0.22, columns))
    )
    window = np.s_[top : rows - bottom, left : columns - right]
    layers = np.zeros((3, rows, columns), np.uint8)
    picture, masks = _scan(rng, layers[0][window].shape, breadth, textures)
    if breadth >= Breadth.UNEVEN and rng.random() < 0.04:
        picture, masks = unfamiliar(rng, picture), 0 * masks
    layers[0] = rng.integers(0, 25) if rng.random() < 0.15 else 0
    layers[0][window] = process(rng, picture)
    layers[(slice(1, None), *window)] = masks * 255 + 0.5
    if rng.random() < 0.1:
        cut_outline(rng, layers)
    if rng.random() < 0.2:
        layers = tilt(layers, rng.uniform(-18, 18))
    if rng.random() < 0.35:
        draw_screen_furniture(rng, layers[0], left, right)
    resized = np.stack([resize(layer, *shape) for layer in layers])
    return resized[0], resized[1:]


def _scan(
    rng: np.random.Generator, shape: tuple[int, ...], breadth: Breadth, textures: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    subtle, uneven = breadth >= Breadth.SUBTLE, breadth >= Breadth.UNEVEN
    row_mm, column_mm = RENDER_MM
    rows, columns = shape
    across_mm = ((np.arange(columns) - columns / 2) * column_mm).astype(np.float32)
    depth_mm = (np.arange(rows, dtype=np.float32)[:, None] + 0.5) * np.float32(row_mm)
    skin_mm = np.zeros(columns, np.float32)
    if has_gel := rng.random() < 0.22:
        bend = rng.uniform(0, 5) * (across_mm / across_mm[-1] - rng.uniform(-1, 1)) ** 2 / 2
        skin_mm += np.maximum(rng.uniform(-1, 3) + bend + 0.3 * smooth_curve(rng, columns, 60), 0)
    shallowest = float(np.median(skin_mm)) + 2.5
    is_elbow = uneven and rng.random() < 0.3
    draw = elbow_interfaces if is_elbow else random_interfaces
    interfaces = draw(rng, across_mm, (shallowest, max(shallowest, 0.78 * rows * row_mm)))
    if (
        subtle and not is_elbow and rng.random() < 0.35
    ):  # a knee's thickness, or a pixel size that is too large
        hit = np.isfinite(interfaces.bone_mm)
        thickness = interfaces.bone_mm[hit] - interfaces.articular_mm[hit]
        interfaces.bone_mm[hit] += np.minimum(thickness * rng.uniform(0.2, 0.9), np.maximum(6 - thickness, 0))
    if uneven and not is_elbow and rng.random() < 0.1:
        break_across_slices(rng, interfaces, across_mm)
    for depths in (interfaces.bone_mm, interfaces.articular_mm):
        depths[:, interfaces.articular_mm[1] < skin_mm + 1] = np.inf
    texture = textures[int(rng.integers(len(textures)))] if textures and rng.random() < 0.4 else None
    tissue_db = SoftTissue(rng, texture).echo_db(depth_mm - skin_mm, across_mm, interfaces.articular_mm[1])
    _lay_on_bone(rng, tissue_db, depth_mm, interfaces, subtle)
    if has_gel:
        tissue_db += rng.uniform(4, 18) * np.exp(-(((depth_mm - skin_mm - 0.2) / 0.3) ** 2))
        tissue_db[depth_mm < skin_mm] = rng.uniform(-50, -22)
    if rng.random() < 0.4:
        tissue_db[: rng.integers(2, 9)] = rng.uniform(-5, 15)
    if rng.random() < 0.04:
        return water_bath(rng, tissue_db), np.zeros((2, rows, columns), np.float32)
    _dim_unevenly(rng, tissue_db, depth_mm, interfaces)
    covered = interfaces.bone_mm > interfaces.articular_mm
    look = Appearance.random(rng, bool(covered.any()))
    if subtle and not (is_elbow and rng.random() < 0.6):
        look = look.subtler(rng, bool(covered.any()))
    look = look.less_even(rng) if uneven else look
    is_cluttered = breadth >= Breadth.CLUTTERED and rng.random() < (0.2 if covered.any() else 0.55)
    if is_cluttered and not covered.any():
        look = replace(look, bone_echo_db=rng.uniform(2, 20), bone_sigma_mm=log_uniform(rng, 0.08, 0.35))
    picture = render(rng, tissue_db, interfaces, look, RENDER_MM).astype(np.float32)
    if is_cluttered and np.isfinite(interfaces.bone_mm[1]).any():
        nothing = Interfaces(*np.full((2, 1, columns), np.inf), *np.ones((2, 1, columns)))
        tissue = render(rng, tissue_db, nothing, look, RENDER_MM)
        add_clutter(rng, picture, tissue, interfaces.bone_mm[1], min(0.6 + look.bone_echo_db / 40, 0.95))
    masks = interfaces.masks(rows, row_mm)
    if subtle:  # a shadow's edge is not where the bone is, so steep bare bone counts only where it echoes
        echoes = look.bone_echo_db - faded_db(interfaces.bone_cos[1], look.bone_fade_deg) > 1
        faces_probe = (interfaces.bone_cos[1] > 0.62) & (breadth >= Breadth.CLUTTERED)
        masks[1] *= covered[1] | echoes | faces_probe
    if rng.random() < 0.25:
        add_ghosts(rng, picture, interfaces)
    if rng.random() < 0.04:
        add_metal(rng, picture, masks)
    if rng.random() < 0.25:
        contact = lost_contact(rng, columns)
        picture *= 1 - (1 - contact) * np.clip(depth_mm / rng.uniform(0.3, 4), 0, 1)
        masks *= contact > 0.3
    return picture, masks


def _lay_on_bone(
    rng: np.random.Generator,
    tissue_db: np.ndarray,
    depth_mm: np.ndarray,
    interfaces: Interfaces,
    subtle: bool,
) -> None:
    """Fat, capsule, muscle or fluid right on the surface, less even in thickness than cartilage."""
    columns = tissue_db.shape[1]
    height_mm = np.minimum(interfaces.articular_mm[1], 99).astype(np.float32) - depth_mm
    covered = interfaces.bone_mm[1] > interfaces.articular_mm[1]
    for _ in range(rng.integers(0, 3)):
        level_db = rng.uniform(-18, 9) if covered.any() else rng.uniform(-17, 6)
        unevenness = smooth_curve(rng, columns, rng.uniform(25, 70)) * rng.uniform(0.4, 1)
        if subtle and level_db < -6 and not covered.any():
            # Once cartilage may have a soft edge, a long, even, dark band on bone can only be cartilage.
            level_db, unevenness = (
                (level_db / 2.5, unevenness) if rng.random() < 0.6 else (level_db, 2.5 * unevenness - 1)
            )
        thickness_mm = log_uniform(rng, 0.6, 6) * np.maximum(1 + unevenness, 0)
        # Cartilage under a dark layer is told from it only by a brighter skin between them.
        lift_mm = rng.uniform(0.3, 1.5) * (level_db < -4) * covered.astype(np.float32)
        inside = np.clip((thickness_mm + lift_mm - height_mm) / rng.uniform(0.2, 1.5), 0, 1)
        tissue_db += np.float32(level_db) * inside * (height_mm > lift_mm)


def _dim_unevenly(
    rng: np.random.Generator, tissue_db: np.ndarray, depth_mm: np.ndarray, interfaces: Interfaces
) -> None:
    """Darkness at depth that no bone explains: absorption, and faint shadows under fascia."""
    rows, columns = tissue_db.shape
    bone_mm = interfaces.bone_mm[1][np.isfinite(interfaces.bone_mm[1])]
    if rng.random() < 0.65:
        onset_mm = rng.uniform(-4, 8) + (np.median(bone_mm) if len(bone_mm) else rng.uniform(6, 28))
        onset = onset_mm + rng.uniform(0, 4) * smooth_curve(rng, columns, rng.uniform(30, 120))
        tissue_db -= np.maximum(depth_mm - onset, 0) * np.float32(rng.uniform(0.3, 2.2))
    for _ in range(rng.poisson(1.0)):
        wobble = smooth_curve(rng, columns, rng.uniform(40, 120)) * rng.uniform(0.3, 3)
        below_mm = depth_mm - rng.uniform(0.2, 0.9) * rows * RENDER_MM[0] - wobble
        reach = np.clip(rng.uniform(-0.3, 1) + smooth_curve(rng, columns, 55), 0, 1)
        line = np.exp(-np.square(np.clip(below_mm / np.float32(rng.uniform(0.15, 0.5)), -6, 6)))
        shade = np.clip(below_mm, 0, 1) * np.float32(rng.uniform(0, 9))
        tissue_db += reach * (line * np.float32(rng.uniform(4, 16)) - shade)
