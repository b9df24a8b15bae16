"""The places where neighbouring frames agree on a sighting."""

import numpy as np
from scipy.spatial import cKDTree

from .chains import spaced
from .courses import Courses
from .sightings import Sightings

STATION_MM = 1.0  # between those places
_DENYING_IN_REACHES = 0.65  # frames this near an edge pass through it, and not beside a short break
_LEAST_FRAMES = 3  # that must agree at a place
_SAME_WAY_COS = np.cos(np.radians(30))  # frames that differ by more may run alongside a break, and miss it


def agreed_places(
    own: Sightings, every: Sightings, courses: Courses, reach_mm: float, least_share: float
) -> np.ndarray:
    """(places, 3) points along the sightings that clear frames through the same place repeat.

    Args:
        own: The sightings to look at.
        every: All of them. A frame that shows any break nearby does not speak against another.
        courses: Where the same frames run on, which does.
        reach_mm: Sightings this near each other are of the same place.
        least_share: Of the clear frames that pass a place in one direction, so many must agree.
    """
    middles, places = own.middles, []
    unexplained = every.at(~every.is_explained)
    by_middle, by_edge = cKDTree(middles), cKDTree(unexplained.edges.reshape(-1, 3))
    for index in spaced(middles, STATION_MM):
        agreeing = np.unique(own.frames[by_middle.query_ball_point(middles[index], reach_mm)])
        if len(agreeing) < _LEAST_FRAMES:
            continue
        edges = own.edges[index]
        nearby = np.concatenate(by_edge.query_ball_point(edges, 2 * reach_mm)).astype(int) // 2
        passing = courses.frames_near(edges, _DENYING_IN_REACHES * reach_mm)
        denying = np.setdiff1d(passing, unexplained.frames[nearby])
        is_alike = np.abs(courses.ways @ courses.ways[own.frames[index]]) > _SAME_WAY_COS
        support, against = is_alike[agreeing].sum(), (is_alike & ~courses.is_faint)[denying].sum()
        if support >= least_share * (support + against):
            places.append(middles[by_middle.query_ball_point(middles[index], STATION_MM)].mean(0))
    return np.reshape(places, (-1, 3))
