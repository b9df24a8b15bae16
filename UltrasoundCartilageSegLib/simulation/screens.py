"""What happens to a picture between the scanner and us."""

import string

import cv2
import numpy as np

from ..core.resample import resize
from .bmode import RENDER_MM
from .noise import log_uniform, smooth_field


def process(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """What scanners and frame grabbers do to a picture after it is formed."""
    if rng.random() < 0.55:
        sigma_mm = log_uniform(rng, 0.06, 0.35)
        across = sigma_mm * rng.uniform(1, 2) / RENDER_MM[1]
        picture = cv2.GaussianBlur(picture, (0, 0), sigmaX=across, sigmaY=sigma_mm / RENDER_MM[0])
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


def cut_outline(rng: np.random.Generator, layers: np.ndarray) -> None:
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


def tilt(layers: np.ndarray, degrees: float) -> np.ndarray:
    rows, columns = layers.shape[1:]
    to_mm = np.diag([RENDER_MM[1], RENDER_MM[0], 1])
    centre_mm = (columns * RENDER_MM[1] / 2, rows * RENDER_MM[0] / 2)
    turn = np.vstack([cv2.getRotationMatrix2D(centre_mm, degrees, 1), [0, 0, 1]])
    matrix = (np.linalg.inv(to_mm) @ turn @ to_mm)[:2]
    return np.stack([cv2.warpAffine(layer, matrix, (columns, rows)) for layer in layers])


def draw_screen_furniture(rng: np.random.Generator, frame: np.ndarray, left: int, right: int) -> None:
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


def unfamiliar(rng: np.random.Generator, scan: np.ndarray) -> np.ndarray:
    """A picture on which a model must stay silent: a scan the wrong way up or negative, or no scan."""
    kind = rng.integers(6)
    if kind == 0:
        return scan[::-1].copy()
    if kind == 1:
        return 255 - np.clip(scan, 0, 255)
    rows, columns = scan.shape
    field = smooth_field(rng, (rows, columns), (log_uniform(rng, 20, 200), log_uniform(rng, 20, 200)))
    picture = rng.uniform(0, 200) + rng.uniform(0, 70) * field
    if kind == 2:
        phase = np.arange(rows, dtype=np.float32)[:, None] / log_uniform(rng, 1.5, 20)
        picture = 128 + 127 * np.tanh(rng.uniform(0.5, 4) * np.sin(phase + rng.uniform(0, 3) * field))
    for _ in range(rng.integers(3, 60) if kind > 2 else 0):
        centre = (int(rng.integers(columns)), int(rng.integers(rows)))
        axes = (int(log_uniform(rng, 3, 120)), int(log_uniform(rng, 3, 160)))
        width = int(rng.choice([-1, int(rng.integers(2, 20))]))
        cv2.ellipse(picture, centre, axes, rng.uniform(0, 180), 0, 360, (rng.uniform(0, 255),), width)
    return picture + np.float32(rng.uniform(0, 14)) * smooth_field(rng, (rows, columns), (2, 1))
