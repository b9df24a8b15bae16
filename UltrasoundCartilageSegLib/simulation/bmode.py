"""B-mode rendering, shared by the random training frames and the 3D elbows."""

from dataclasses import dataclass, replace

import cv2
import numba
import numpy as np

from ..core.contours import BONE_LINE_MM
from .noise import blur_curve, log_uniform, smooth_curve, smooth_field

STEEPEST_LABEL_COS = 0.45
RENDER_MM = (0.09, 0.18)  # the random frames' pixels
_DB = np.float32(np.log(10) / 10)


@dataclass
class Interfaces:
    """Where each scan line meets cartilage and bone, as displayed depths.

    Arrays are (slices, columns): the slices span the beam's thickness, and the middle one is the
    image plane. Infinite where there is no bone; without cartilage both depths are equal.
    """

    articular_mm: np.ndarray
    bone_mm: np.ndarray
    articular_cos: np.ndarray
    bone_cos: np.ndarray

    def masks(self, rows: int, row_mm: float) -> np.ndarray:
        """The covered share of each pixel for (cartilage, bone), bone being a thick line."""
        middle = len(self.bone_mm) // 2
        visible = np.isfinite(self.bone_mm[middle]) & (self.bone_cos[middle] > STEEPEST_LABEL_COS)
        top = np.where(visible, self.articular_mm[middle], -9).astype(np.float32)
        bone = np.where(visible, self.bone_mm[middle], -9).astype(np.float32)
        lower_edge = np.arange(rows, dtype=np.float32)[:, None] + 1

        def below(depth_mm: np.ndarray) -> np.ndarray:
            return np.clip(lower_edge - depth_mm / np.float32(row_mm), 0, 1)

        line = below(bone - BONE_LINE_MM / 2) - below(bone + BONE_LINE_MM / 2)
        return np.stack([below(top) - below(bone), line])


@dataclass(frozen=True)
class Appearance:
    """A scanner, its settings and how this subject echoes. Levels are relative to soft tissue."""

    axial_sigma_mm: float = 0.08
    lateral_sigma_mm: float = 0.2
    looks: int = 2
    cartilage_db: float = -18.0
    cartilage_spread_db: float = 1.2  # along the band
    haze_texture: float = 0.0  # how much of soft tissue's texture shows inside cartilage
    haze_slope_db: float = 0.0  # how much darker its bottom is than its top
    surface_softness_mm: float = 0.0  # over which soft tissue fades into cartilage
    surface_echo_db: float = 4.0
    surface_fade_deg: float = 14.0
    bone_echo_db: float = 14.0
    bone_fade_deg: float = 35.0
    bone_sigma_mm: float = 0.1
    echo_roughness_db: float = 1.5
    echo_speckle: float = 0.4
    shadow_start_db: float = 6.0
    shadow_db: float = 32.0
    shadow_decay_mm: float = 1.5
    shadow_softness_mm: float = 0.6
    attenuation_db_per_mm: float = 0.1
    noise_db: float = -34.0
    dynamic_range_db: float = 60.0
    tissue_grey: float = 0.42
    gamma: float = 1.2

    @property
    def palest_db(self) -> float:
        return -1.0 if self.cartilage_spread_db > 2 else np.inf

    @classmethod
    def random(cls, rng: np.random.Generator, has_cartilage: bool) -> "Appearance":
        """Anything from a crisp cart scanner to a blurred, washed-out handheld."""
        axial = log_uniform(rng, 0.05, 0.17)
        hazy = rng.random() < (0.15 if has_cartilage else 0.4)
        cartilage_db = -rng.uniform(3, 9) if rng.random() < 0.14 else -rng.uniform(9, 32)
        # Under dark cartilage a bone shows even when its echo is fainter than soft tissue.
        faint = has_cartilage and rng.random() < 0.3
        bone_db = rng.uniform(min(0.45 * cartilage_db + 5, 4), 8) if faint else rng.uniform(6, 25)
        shadow_start_db = rng.uniform(-1, 6) if hazy else rng.uniform(3, 20)
        return cls(
            axial_sigma_mm=axial,
            lateral_sigma_mm=axial * rng.uniform(1.3, 3.8),
            looks=int(rng.integers(1, 7)),
            cartilage_db=cartilage_db,
            surface_echo_db=rng.uniform(-22, 12),
            surface_fade_deg=log_uniform(rng, 6, 35),
            bone_echo_db=bone_db,
            bone_fade_deg=log_uniform(rng, 24, 75),
            bone_sigma_mm=log_uniform(rng, 0.04, 0.2),
            echo_roughness_db=rng.uniform(0.5, 4),
            shadow_start_db=max(shadow_start_db, 12 - bone_db),
            shadow_db=rng.uniform(26, 55),
            shadow_decay_mm=log_uniform(rng, 4, 20) if hazy else log_uniform(rng, 0.5, 5),
            shadow_softness_mm=log_uniform(rng, 0.3, 3.5),
            attenuation_db_per_mm=rng.uniform(-0.12, 0.55),
            noise_db=rng.uniform(-58, -22),
            dynamic_range_db=rng.uniform(42, 90),
            tissue_grey=rng.uniform(0.28, 0.65),
            gamma=log_uniform(rng, 0.75, 1.9),
        )

    def subtler(self, rng: np.random.Generator, has_cartilage: bool) -> "Appearance":
        """As real scans often are: hazy cartilage with no crisp surface, and beaded, fading bone."""
        look = replace(self, echo_speckle=rng.uniform(0.3, 1))
        if rng.random() < 0.4:
            look = replace(look, bone_fade_deg=rng.uniform(20, 45), shadow_softness_mm=rng.uniform(1, 4))
        if has_cartilage and rng.random() < 0.75 and self.cartilage_db < -8:
            look = replace(look, haze_texture=rng.uniform(0.15, 0.8), haze_slope_db=rng.uniform(-3, 11))
        if has_cartilage and rng.random() < 0.6:
            echo_db = self.surface_echo_db - rng.uniform(0, 20)
            look = replace(look, surface_softness_mm=rng.uniform(0.3, 1.8), surface_echo_db=echo_db)
        if has_cartilage and rng.random() < 0.2 and self.cartilage_db < -14:
            bone_db = self.cartilage_db + rng.uniform(12, 22)
            look = replace(
                look, bone_echo_db=bone_db, shadow_start_db=max(self.shadow_start_db, 10 - bone_db)
            )
        return look

    def less_even(self, rng: np.random.Generator) -> "Appearance":
        """Cartilage that is plain in one stretch and barely darker than tissue in the next."""
        look = self
        if rng.random() < 0.5:
            look = replace(look, cartilage_spread_db=rng.uniform(2, 0.4 * max(-self.cartilage_db, 6)))
        if rng.random() < 0.3 and self.haze_texture:
            look = replace(look, cartilage_db=-rng.uniform(6, 14), haze_texture=rng.uniform(0.4, 1))
        return replace(look, echo_roughness_db=rng.uniform(1, 6)) if rng.random() < 0.3 else look


def faded_db(cosine: np.ndarray, fade_deg: float) -> np.ndarray:
    """How much weaker a smooth interface echoes when the beam meets it at a slant."""
    fade = np.degrees(np.arccos(np.clip(cosine, 0, 1))) / fade_deg
    return 9 * fade * fade / np.sqrt(1 + fade * fade / 4)


def render(
    rng: np.random.Generator,
    tissue_db: np.ndarray,
    interfaces: Interfaces,
    look: Appearance,
    pixel_mm: tuple[float, float],
) -> np.ndarray:
    """An 8-bit frame of `tissue_db`'s shape. `pixel_mm` is (row, column)."""
    row_mm, column_mm = pixel_mm
    rows, columns = tissue_db.shape

    def varying(level_db: float, spread_db: float, grain_mm: float) -> np.ndarray:
        return level_db + spread_db * smooth_curve(rng, columns, grain_mm / column_mm)

    def line_power(level_db: float, cosine: np.ndarray, fade_deg: float) -> np.ndarray:
        level = varying(level_db, look.echo_roughness_db, rng.uniform(1, 5))
        return np.exp(_DB * (level - faded_db(cosine, fade_deg)))

    blocked = (interfaces.bone_mm < rows * row_mm) * np.clip(interfaces.bone_cos * 2.5, 0.5, 1)
    shadow_share = blur_curve(blocked.mean(0), look.shadow_softness_mm / column_mm) ** 1.5
    depth_mm = np.arange(rows, dtype=np.float32)[:, None] * np.float32(row_mm)
    if len(hit := np.flatnonzero(blocked.all(0))):
        # Steered beams spread the shadow beside the bone, and into a fracture's gap.
        floor_mm = np.interp(np.arange(columns), hit, interfaces.bone_mm[0, hit]).astype(np.float32)
        beside = np.clip((depth_mm - floor_mm) / np.float32(2 * look.shadow_decay_mm), 0, 1)
        dimmed_db = shadow_share * np.float32(look.shadow_db) * ~blocked.all(0)
        tissue_db = tissue_db - beside * dimmed_db
    diffuse, specular = _echo_power(
        np.exp(_DB * tissue_db),
        interfaces.articular_mm / row_mm,
        interfaces.bone_mm / row_mm,
        np.exp(_DB * np.minimum(varying(look.cartilage_db, look.cartilage_spread_db, 7), look.palest_db)),
        line_power(look.surface_echo_db, interfaces.articular_cos, look.surface_fade_deg),
        line_power(look.bone_echo_db, interfaces.bone_cos, look.bone_fade_deg),
        shadow_share,
        look.axial_sigma_mm / row_mm,
        look.bone_sigma_mm / row_mm,
        np.array([look.surface_softness_mm / row_mm, look.haze_texture, look.haze_slope_db]),
        np.array([look.shadow_start_db, look.shadow_db, look.shadow_decay_mm / row_mm]),
    )
    sigma = (look.axial_sigma_mm / row_mm, look.lateral_sigma_mm / column_mm)
    speckle = _speckle(rng, (rows, columns), sigma, look.looks)
    power = diffuse * speckle + specular * ((1 - look.echo_speckle) + look.echo_speckle * speckle)
    power = cv2.GaussianBlur(power, (0, 0), sigmaX=0.7 * sigma[1], sigmaY=0.7 * sigma[0])
    power *= np.exp(-_DB * np.float32(look.attenuation_db_per_mm) * (depth_mm - 10))
    power += np.float32(10 ** (look.noise_db / 10)) * (0.3 + 0.7 * speckle[::-1])
    grey = np.float32(look.tissue_grey) + np.log(power) / np.float32(_DB * look.dynamic_range_db)
    return cv2.convertScaleAbs(np.clip(grey, 1e-6, 1) ** np.float32(look.gamma), alpha=255)


def _speckle(
    rng: np.random.Generator, shape: tuple[int, int], sigma_px: tuple[float, float], looks: int
) -> np.ndarray:
    """Unit-mean intensity of band-limited complex noise, compounded over several looks."""
    grain = (max(1.0, 2.4 * sigma_px[0]), max(1.0, 2.4 * sigma_px[1]))
    real, imaginary = smooth_field(rng, shape, grain), smooth_field(rng, shape, grain)
    single = real * real + imaginary * imaginary
    total = single.copy()
    # Far-shifted copies of one look are as independent as fresh ones, and much cheaper.
    for _ in range(looks - 1):
        total += np.roll(single, (rng.integers(shape[0]), rng.integers(shape[1])), (0, 1))
    return total / total.mean()


@numba.njit(cache=True, nogil=True)
def _echo_power(
    tissue: np.ndarray,
    articular: np.ndarray,
    bone: np.ndarray,
    cartilage_power: np.ndarray,
    surface_power: np.ndarray,
    bone_power: np.ndarray,
    shadow_share: np.ndarray,
    pulse_sigma: float,
    bone_sigma: float,
    cartilage: np.ndarray,
    shadow: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Diffuse and specular power, averaged over the beam's thickness. Lengths are in rows."""
    rows, columns = tissue.shape
    slices = len(bone)
    diffuse = np.zeros((columns, rows), np.float32)
    specular = np.zeros((columns, rows), np.float32)
    softness, texture, slope_db = cartilage
    start_db, end_db, decay = shadow
    shadow_db = end_db - (end_db - start_db) * np.exp(-np.arange(rows) / decay)
    for column in range(columns):
        lit = tissue[:, column].copy()
        dimming = np.exp((-_DB * shadow_share[column] * shadow_db).astype(np.float32))
        spread = bone[:, column].max() - bone[:, column].min()
        smear = min(spread / (2 * slices), 3 * pulse_sigma) if np.isfinite(spread) else 0.0
        for k in range(slices):
            top, bottom = min(articular[k, column], 1e5), min(bone[k, column], 1e5)
            # Cartilage is dark against the tissue that lies on it, however bright that is.
            first = max(0, min(int(top), rows - 1) - 25)
            overlying = np.median(lit[first : first + 26])
            haze = level = cartilage_power[column] * np.sqrt(overlying)
            ramp = min(softness, 0.9 * (bottom - top))
            for row in range(rows):
                if texture > 0 and top - ramp / 2 - 1 < row < bottom and bottom > top:
                    sunk = min(max((row - top) / (bottom - top), 0.0), 1.0) - 0.5
                    haze = level * min(lit[row] / overlying, 10.0) ** texture * np.exp(-_DB * slope_db * sunk)
                if ramp > 1 and abs(row + 0.5 - top) < ramp / 2:
                    inside = (row + 0.5 - top) / ramp + 0.5
                    diffuse[column, row] += lit[row] ** (1 - inside) * haze**inside
                    continue
                if row + 1 <= top:
                    diffuse[column, row] += lit[row]
                    continue
                above = max(top - row, 0.0)
                below = min(max(row + 1 - bottom, 0.0), 1.0)
                behind = dimming[min(max(int(row - bottom), 0), rows - 1)] * np.sqrt(np.sqrt(lit[row]))
                diffuse[column, row] += above * lit[row] + (1 - above - below) * haze + below * behind
            # An echo starts at its interface and peaks later, so the interface is its leading edge.
            if bottom > top:
                sigma = np.hypot(0.6 * pulse_sigma, smear)
                peak = surface_power[k, column] * 0.6 * pulse_sigma / sigma
                _add_line(specular[column], top + pulse_sigma, sigma, sigma, peak)
            sigma = np.hypot(0.6 * bone_sigma, smear)
            peak = bone_power[k, column] * 0.6 * bone_sigma / sigma
            delay = 1.2 * pulse_sigma + 0.7 * bone_sigma
            _add_line(specular[column], bottom + delay, sigma, np.hypot(bone_sigma, sigma), peak)
    scale = np.float32(1 / slices)
    return diffuse.T.copy() * scale, specular.T.copy() * scale


@numba.njit(cache=True, nogil=True)
def _add_line(line: np.ndarray, centre: float, rise: float, fall: float, peak: float) -> None:
    rise, fall = max(rise, 0.45), max(fall, 0.45)
    for row in range(max(0, int(centre - 5 * rise)), min(len(line), int(centre + 5 * fall) + 1)):
        offset = row + 0.5 - centre
        line[row] += 1.5 * peak * np.exp(-0.5 * (offset / (rise if offset < 0 else fall)) ** 2)
