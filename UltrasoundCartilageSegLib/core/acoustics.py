"""Speeds of sound."""

from dataclasses import dataclass

from .errors import InputError

SCANNER_SPEED_M_S = 1540.0  # what scanners assume everywhere
CARTILAGE_SPEED_M_S = 1696.0
TISSUE_RANGE_M_S = (1450.0, 1600.0)  # from fat to muscle


@dataclass(frozen=True)
class Speeds:
    tissue_m_s: float = SCANNER_SPEED_M_S  # of what lies over the joint
    cartilage_m_s: float = CARTILAGE_SPEED_M_S

    def __post_init__(self) -> None:
        for name, speed, top in (("Tissue", self.tissue_m_s, 1700), ("Cartilage", self.cartilage_m_s, 2200)):
            if not 1400 <= speed <= top:
                raise InputError(f"{name} cannot carry sound at {speed:g} m/s. Give 1400 to {top}.")

    @property
    def refractive_ratio(self) -> float:
        return self.cartilage_m_s / self.tissue_m_s


def water_speed_m_s(celsius: float) -> float:
    """Bilaniuk and Wong's fit for pure water."""
    if not 4 <= celsius <= 60:
        raise InputError(f"The bath cannot be at {celsius:g} °C. Give its temperature in Celsius, 4 to 60.")
    terms = (1402.38744, 5.03836171, -5.81172916e-2, 3.34638117e-4, -1.48259672e-6, 3.16585020e-9)
    return sum(term * celsius**power for power, term in enumerate(terms))
