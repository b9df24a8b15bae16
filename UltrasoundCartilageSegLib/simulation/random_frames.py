"""Widely randomised 2D frames with their true masks: what the bundled model learns from."""

import string

import cv2
import numpy as np

from ..core.resample import resize
from .bmode import Appearance, Interfaces, faded_db, render
from .noise import blur_curve, log_uniform, smooth_curve, smooth_field
from .random_anatomy import random_interfaces
from .soft_tissue import SoftTissue

_RENDER_MM = (0.09, 0.18)


def random_frame(
    rng: np.random.Generator, shape: tuple[int, int], pixel_mm: tuple[float, float], subtle: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """An 8-bit frame and its (cartilage, bone) masks, where 255 is a fully covered pixel.

    Without `subtle`, every interface is as crisp as the scanner allows.
    """
    rows, columns = (round(n * p / r) for n, p, r in zip(shape, pixel_mm, _RENDER_MM, strict=True))
    # The picture fills the frame, or only a part of it as on a screen capture.
    top, left, bottom, right = (
        round(rng.uniform(0, share) * size) if rng.random() < 0.35 else 0
        for share, size in ((0.2, rows), (0.22, columns), (0.2, rows), (0.22, columns))
    )
    window = np.s_[top : rows - bottom, left : columns - right]
    layers = np.zeros((3, rows, columns), np.uint8)
    picture, masks = _scan(rng, layers[0][window].shape, subtle)
    layers[0] = rng.integers(0, 25) if rng.random() < 0.15 else 0
    layers[0][window] = _process(rng, picture)
    layers[(slice(1, None), *window)] = masks * 255 + 0.5
    if rng.random() < 0.1:
        _cut_outline(rng, layers)
    if rng.random() < 0.2:
        layers = _tilt(layers, rng.uniform(-18, 18))
    if rng.random() < 0.35:
        _draw_screen_furniture(rng, layers[0], left, right)
    resized = np.stack([resize(layer, *shape) for layer in layers])
    return resized[0], resized[1:]


def _scan(rng: np.random.Generator, shape: tuple[int, ...], subtle: bool) -> tuple[np.ndarray, np.ndarray]:
    row_mm, column_mm = _RENDER_MM
    rows, columns = shape
    across_mm = ((np.arange(columns) - columns / 2) * column_mm).astype(np.float32)
    depth_mm = (np.arange(rows, dtype=np.float32)[:, None] + 0.5) * np.float32(row_mm)
    skin_mm = np.zeros(columns, np.float32)
    if has_gel := rng.random() < 0.22:
        bend = rng.uniform(0, 5) * (across_mm / across_mm[-1] - rng.uniform(-1, 1)) ** 2 / 2
        skin_mm += np.maximum(rng.uniform(-1, 3) + bend + 0.3 * smooth_curve(rng, columns, 60), 0)
    shallowest = float(np.median(skin_mm)) + 2.5
    interfaces = random_interfaces(rng, across_mm, (shallowest, max(shallowest, 0.78 * rows * row_mm)))
    if subtle and rng.random() < 0.35:  # a knee's thickness, or a pixel size that is too large
        hit = np.isfinite(interfaces.bone_mm)
        thickness = interfaces.bone_mm[hit] - interfaces.articular_mm[hit]
        interfaces.bone_mm[hit] += np.minimum(thickness * rng.uniform(0.2, 0.9), np.maximum(6 - thickness, 0))
    for depths in (interfaces.bone_mm, interfaces.articular_mm):
        depths[:, interfaces.articular_mm[1] < skin_mm + 1] = np.inf
    tissue_db = SoftTissue(rng).echo_db(depth_mm - skin_mm, across_mm, interfaces.articular_mm[1])
    _lay_on_bone(rng, tissue_db, depth_mm, interfaces, subtle)
    if has_gel:
        tissue_db += rng.uniform(4, 18) * np.exp(-(((depth_mm - skin_mm - 0.2) / 0.3) ** 2))
        tissue_db[depth_mm < skin_mm] = rng.uniform(-50, -22)
    if rng.random() < 0.4:
        tissue_db[: rng.integers(2, 9)] = rng.uniform(-5, 15)
    if rng.random() < 0.04:
        return _water_bath(rng, tissue_db), np.zeros((2, rows, columns), np.float32)
    _dim_unevenly(rng, tissue_db, depth_mm, interfaces)
    covered = interfaces.bone_mm > interfaces.articular_mm
    look = Appearance.random(rng, bool(covered.any()))
    look = look.subtler(rng, bool(covered.any())) if subtle else look
    picture = render(rng, tissue_db, interfaces, look, _RENDER_MM).astype(np.float32)
    masks = interfaces.masks(rows, row_mm)
    if subtle:  # a shadow's edge is not where the bone is, so bare bone counts only where it echoes
        masks[1] *= covered[1] | (
            look.bone_echo_db - faded_db(interfaces.bone_cos[1], look.bone_fade_deg) > 1
        )
    if rng.random() < 0.25:
        _add_ghosts(rng, picture, interfaces)
    if rng.random() < 0.04:
        _add_metal(rng, picture, masks)
    if rng.random() < 0.25:
        contact = _lost_contact(rng, columns)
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
        below_mm = depth_mm - rng.uniform(0.2, 0.9) * rows * _RENDER_MM[0] - wobble
        reach = np.clip(rng.uniform(-0.3, 1) + smooth_curve(rng, columns, 55), 0, 1)
        line = np.exp(-np.square(np.clip(below_mm / np.float32(rng.uniform(0.15, 0.5)), -6, 6)))
        shade = np.clip(below_mm, 0, 1) * np.float32(rng.uniform(0, 9))
        tissue_db += reach * (line * np.float32(rng.uniform(4, 16)) - shade)


def _cut_outline(rng: np.random.Generator, layers: np.ndarray) -> None:
    """The curved or slanting edge of a sector, trapezoid or panorama, perhaps with a rule on it."""
    rows, columns = layers.shape[1:]
    x = np.linspace(-1, 1, columns) - rng.uniform(-1, 1)
    edge = rows * (rng.uniform(0.5, 1) + rng.normal(0, 0.2) * x * x + rng.normal(0, 0.2) * x)
    if rng.random() < 0.5:
        side = rng.choice([-1, 1]) * np.linspace(-1, 1, columns)
        edge = np.minimum(edge, rows * rng.uniform(0.4, 2) * (rng.uniform(1, 1.4) - side))
    layers *= np.arange(rows)[:, None] < edge
    if rng.random() < 0.5:
        rule = np.column_stack([np.arange(columns), edge + rng.uniform(0, 25)]).astype(np.int32)
        cv2.polylines(layers[0], [rule], False, (int(rng.integers(70, 255)),), int(rng.integers(1, 3)))


def _add_ghosts(rng: np.random.Generator, picture: np.ndarray, interfaces: Interfaces) -> None:
    """The mirror image and reverberations that a strong reflector throws into its own shadow."""
    rows, columns = picture.shape
    bone = np.minimum(interfaces.bone_mm[1] / _RENDER_MM[0], 2 * rows).astype(np.float32)
    row_map, column_map = np.mgrid[:rows, :columns].astype(np.float32)
    mirrored = rng.random() < 0.45
    source = 2 * bone - row_map if mirrored else row_map - rng.uniform(40, 120)
    ghost = cv2.remap(picture, column_map, source.astype(np.float32), cv2.INTER_LINEAR)
    patches = np.clip(0.6 + 0.4 * smooth_field(rng, (rows, columns), (60, 35)), 0, 1)
    ghost = cv2.GaussianBlur(ghost, (0, 0), 2) * patches * rng.uniform(0.2, 0.6 if mirrored else 0.9)
    np.maximum(picture, ghost * (row_map > bone + 4), out=picture)


def _add_metal(rng: np.random.Generator, picture: np.ndarray, masks: np.ndarray) -> None:
    """A wire, screw or plate above the bone: a bright face, then a ladder of reverberations."""
    rows, columns = picture.shape
    left, width = rng.integers(columns - 8), round(log_uniform(rng, 1.5, 12) / _RENDER_MM[1])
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


def _lost_contact(rng: np.random.Generator, columns: int) -> np.ndarray:
    centre = rng.choice([0, columns, int(rng.integers(columns))])
    lost = np.abs(np.arange(columns) - centre) < rng.uniform(0.02, 0.22) * columns
    return 1 - blur_curve(lost, rng.uniform(1, 9)) * np.float32(rng.uniform(0.4, 1))


def _water_bath(rng: np.random.Generator, tissue_db: np.ndarray) -> np.ndarray:
    """Wires and a tank's floor: bright echoes with no tissue above them."""
    rows, columns = tissue_db.shape
    picture = np.zeros((rows, columns), np.float32)
    for _ in range(rng.integers(0, 10)):
        centre = (int(rng.integers(columns)), int(rng.integers(rows)))
        axes = (int(log_uniform(rng, 2, 14 if rng.random() < 0.8 else 90)), int(rng.integers(1, 6)))
        cv2.ellipse(picture, centre, axes, rng.normal(0, 14), 0, 360, (rng.uniform(60, 300),), -1)
    picture *= np.clip(1 + 0.3 * smooth_field(rng, (rows, columns), (3, 4)), 0, 2)
    return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.6, 2))


def _process(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """What scanners and frame grabbers do to a picture after it is formed."""
    if rng.random() < 0.55:
        sigma_mm = log_uniform(rng, 0.06, 0.35)
        across = sigma_mm * rng.uniform(1, 2) / _RENDER_MM[1]
        picture = cv2.GaussianBlur(picture, (0, 0), sigmaX=across, sigmaY=sigma_mm / _RENDER_MM[0])
    if rng.random() < 0.3:
        picture = cv2.medianBlur(picture, 5)
    if rng.random() < 0.3:
        soft = cv2.GaussianBlur(picture, (0, 0), rng.uniform(1.5, 4))
        picture = picture + rng.uniform(0.3, 1.3) * (picture - soft)
    if rng.random() < 0.4:
        picture = picture * log_uniform(rng, 0.45, 1.45) + rng.uniform(-20, 35)
    grey = np.clip(picture, 0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))]
        grey = np.asarray(cv2.imdecode(cv2.imencode(".jpg", grey, quality)[1], 0))
    return grey


def _tilt(layers: np.ndarray, degrees: float) -> np.ndarray:
    rows, columns = layers.shape[1:]
    to_mm = np.diag([_RENDER_MM[1], _RENDER_MM[0], 1])
    centre_mm = (columns * _RENDER_MM[1] / 2, rows * _RENDER_MM[0] / 2)
    turn = np.vstack([cv2.getRotationMatrix2D(centre_mm, degrees, 1), [0, 0, 1]])
    matrix = (np.linalg.inv(to_mm) @ turn @ to_mm)[:2]
    return np.stack([cv2.warpAffine(layer, matrix, (columns, rows)) for layer in layers])


def _draw_screen_furniture(rng: np.random.Generator, frame: np.ndarray, left: int, right: int) -> None:
    """Text, rulers, rules and a grey bar. Drawn on square pixels, then squeezed onto the frame."""
    rows, columns = frame.shape
    screen = np.zeros((rows, 2 * columns), np.uint8)
    for _ in range(rng.integers(1, 4)):
        x = int(rng.choice([0, 2 * (columns - right), rng.integers(2 * columns)]))
        y, scale = int(rng.integers(rows)), rng.uniform(0.4, 0.9)
        ink, font, weight = int(rng.integers(120, 256)), int(rng.integers(3)), rng.integers(1, 3)
        for line in range(rng.integers(1, 7)):
            letters = rng.choice(list(string.ascii_letters + string.digits + " _-./"), 12)
            text = "".join(letters[: rng.integers(2, 12)])
            origin = (x, y + round(line * 32 * scale))
            cv2.putText(screen, text, origin, font, scale, (ink,), int(weight), cv2.LINE_AA)
    if rng.random() < 0.6:
        x = int(rng.integers(2 * columns))
        for y in range(int(rng.integers(30)), rows, int(rng.integers(20, 70))):
            screen[y : y + rng.integers(2, 5), x : x + rng.integers(3, 12)] = 230
    if rng.random() < 0.3:
        y = int(rng.integers(rows))
        screen[y : y + rng.integers(1, 5), rng.integers(columns) :] = rng.integers(30, 200)
    if left > 14 and rng.random() < 0.6:
        screen[rows // 4 : rows // 4 + 120, 4:24] = np.linspace(255, 0, 120)[: rows - rows // 4, None]
    np.maximum(frame, resize(screen, rows, columns), out=frame)
