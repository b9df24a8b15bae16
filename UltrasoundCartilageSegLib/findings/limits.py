"""The limits that decide what a scan may say about a fracture."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Every result holds a copy, so that its verdict can be read as it was meant."""

    least_step_mm: float = 0.45  # reported as a break; real healthy cartilage is uneven by nearly this much
    least_lesion_mm: float = 0.7  # likewise in the cartilage alone, whose top is traced less exactly
    least_gap_mm: float = 0.8  # likewise; a narrower hole is about the beam's width
    widest_step_range_mm: float = 0.55  # to either side; a step known less well is given as a lower bound
    widest_gap_range_mm: float = 0.75  # likewise
    widest_range_share: float = 0.15  # of either size, where that is more
    shortest_break_mm: float = 3.0  # a few bad contours can make a shorter one
    excluded_step_mm: float = 1.0  # by a clear scan; about twice what is reported, as noise can halve a step
    excluded_gap_mm: float = 2.0  # likewise
    excluded_length_mm: float = 4.0  # of a break, for either; the frames over so long a stretch must show it
    excluded_rotation_deg: float = 10.0  # by a clear scan that a reference fits
    least_crossed_share: float = 0.8  # of the scanned field; the rest is its rim, which one pass overreaches
    largest_unseen_mm2: float = 12.0  # within the field of a clear scan; a defect 4 mm wide is this large
    least_area_mm2: float = 100.0  # of a clear scan; a smaller patch could lie wholly on one fragment
    steepest_deg: float = 45.0  # from square to the beam; an intact surface may fade from view beyond it
    least_turn_deg: float = 60.0  # between two directions; one of them then meets any break at half of this


LIMITS = Limits()
