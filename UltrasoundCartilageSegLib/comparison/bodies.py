"""Splits a scanned surface into the rigid bodies that each lie on a model under a pose of their own.

It only proposes: any surface fits better in pieces. `real_bodies.py` decides which bodies are real.
A pose is a (4, 4) scan-to-model transform in mm.
"""

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ..core.robust import robust_sd
from ..core.surface import Surface
from ..core.transforms import apply, motion_slopes, rigid, unit
from .icp import PatchFit, cell_keys
from .pose_search import candidate_poses, poses_on_points

LEAST_BODY_MM2 = 20.0  # any smaller patch fits the model somewhere
PATCH_MM2 = 25.0  # of surface that shares one error, and so counts as one measurement
_SPACING_MM = 1.0  # between sites; a scan's errors are shared over longer distances than this
_MOST_SITES = 1500  # a larger scan gets sites further apart, which bounds the time
_NEIGHBOUR_SPACINGS = 2.0  # sites this near are averaged together, and count as connected
_TAKEN_SPACINGS = 0.7  # no point among a square grid's sites lies further from one
_RIM_MM = 1.5  # this near its edge, a scan can be a millimetre off with nothing broken
LEAST_NOISE_MM = 0.05  # a closer fit says more about the two meshes than about the bone
_FITTING_NOISES = 3  # a site within so many times the noise lies on the model
_STARTS = 6  # regions from which a body is grown; enough for one to miss any single break
_START_SHARE = 0.3  # of the sites that are left, in each of those regions
_GROWN_STARTS = 2  # the best of them, which are grown
_GROWING_ROUNDS = 3  # each of which fits a body to all that lay on the model after the last
_SETTLING_ROUNDS = 3  # each of which gives every site to the body that fits it best, and fits them again
_LEAST_OWN_SHARE = 0.55  # of a site's neighbours are in its body, even along a straight edge
_MOST_BODIES = 5  # an intact part and four fragments; more would be too small to fit
_FIT_POINTS = 150  # of a region, while bodies are sought
_FIT_STEPS = 8  # of ICP at most, likewise
_DAMPING = 1e-3  # keeps a step finite along motions that neither shape nor springs constrain
_SEARCHED_POSES = 3  # of a global search for a region's place, which ICP then refines
_SEARCH_BEYOND_MM = 0.8  # ICP alone finds the place of a region that lies no further off than this
_EXPLAINED_SHARE = 0.8  # of a region; the rest may be its rim, or a broken face
_CLOSE_FIT_MM = 0.1  # half of a scan fits the model no closer than this in the wrong place
_OFF_FIT_MM = 0.15  # a whole scan that fits no closer may lie in the wrong place, or end for end
_REACH_MM = 25.0  # a fragment's place is sought this far from where it lies
MOST_TURN_DEG = 75.0  # a fragment that has turned further shows the probe its broken face
_SAMPLES_PER_MM2 = 2  # of the model in that search; closer than its voxels
_CLEARANCE_MM = 0.7  # another bone lies at least this far over the model, and a scan's error is less
_LOSS_PER_MM = 0.01  # of a fragment's travel, so that the nearer of two places that fit is taken


class Body(NamedTuple):
    """A part of the scan, and where it lies on the model."""

    sites: np.ndarray  # whether each site belongs to it
    pose: np.ndarray


class Heights(NamedTuple):
    """How the sites lie against the model under one pose."""

    signed_mm: np.ndarray  # positive over the model
    is_beyond: np.ndarray  # whether the model ends before reaching the site
    feet: np.ndarray  # (sites, 3) the nearest points of the model
    normals: np.ndarray  # (sites, 3) the model's there


class Sites:
    """Evenly spread vertices that stand for a scan, and their heights over a model.

    Args:
        scan: In mm.
        model: The side of the reference that the scan shows, facing away from the bone.
    """

    def __init__(self, scan: Surface, model: Surface) -> None:
        self.scan, self.model = scan, model
        self.spacing_mm = max(_SPACING_MM, float(np.sqrt(scan.area_mm2 / _MOST_SITES)))
        _, self.vertices = np.unique(cell_keys(scan.vertices, self.spacing_mm), return_index=True)
        self.points = scan.vertices[self.vertices]
        tree = cKDTree(self.points)
        self.of_vertex = tree.query(scan.vertices)[1]
        self.areas_mm2 = np.bincount(self.of_vertex, scan.vertex_areas, len(self.points))
        pairs = tree.query_pairs(_NEIGHBOUR_SPACINGS * self.spacing_mm, output_type="ndarray")
        own = np.arange(len(self.points))
        rows, columns = np.r_[pairs[:, 0], pairs[:, 1], own], np.r_[pairs[:, 1], pairs[:, 0], own]
        self._links = csr_array((np.ones(len(rows)), (rows, columns)))

    @cached_property
    def is_inner(self) -> np.ndarray:
        """Whether each site lies clear of the scan's rim."""
        return cKDTree(self.scan.vertices[self.scan.on_border]).query(self.points)[0] > _RIM_MM

    def heights(self, pose: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> Heights:
        """Measure sites against their closest points on the model.

        Args:
            pose: (4, 4) scan-to-model.
            chosen: Which sites; all by default.
        """
        model, placed = self.model, apply(pose, self.points[chosen])
        distances_mm, triangles, places = model.closest(placed)
        feet = model.interpolate(model.vertices, triangles, places)
        normals = unit(model.interpolate(model.normals, triangles, places))
        signed_mm = np.copysign(distances_mm, np.einsum("ni,ni->n", placed - feet, normals))
        return Heights(signed_mm, model.is_border(triangles, places), feet, normals)

    def noise_mm(self, body: Body) -> float:
        """How closely a body lies on the model, as the standard deviation of its residuals.

        Args:
            body: With at least one site.
        """
        return noise_mm(self.heights(body.pose, body.sites).signed_mm)

    def is_overhead(self, pose: np.ndarray, median_mm: float = 0.0) -> np.ndarray:
        """Whether each site is on a separate part wholly over or beyond the model, as other bones are.

        Args:
            pose: (4, 4) scan-to-model.
            median_mm: How far off at least half of that part must lie.
        """
        heights, parts = self.heights(pose), self.scan.parts[self.vertices]
        heights_mm = np.where(heights.is_beyond, np.inf, heights.signed_mm)
        is_far = np.bincount(parts, heights_mm > median_mm) > np.bincount(parts) / 2
        return is_far[parts] & ~np.isin(parts, parts[heights_mm < _CLEARANCE_MM])

    def edge(self, body: Body, other: Body) -> np.ndarray:
        """Whether each site is a body's, and next to another body.

        Args:
            body: The one whose edge is wanted.
            other: Its neighbour.
        """
        return body.sites & (self.averaged(other.sites) > 0)

    def from_homes_mm(self, points: np.ndarray, bodies: Sequence[Body]) -> np.ndarray:
        """How far points lie from the places that some bodies take on the model.

        Args:
            points: (n, 3) in the model's frame.
            bodies: At least one.
        """
        homes = np.vstack([apply(body.pose, self.points[body.sites]) for body in bodies])
        return cKDTree(homes).query(points)[0]

    def is_taken(self, points: np.ndarray, bodies: Sequence[Body]) -> np.ndarray:
        """Whether points lie where one of some bodies does.

        Args:
            points: (n, 3) in the model's frame.
            bodies: At least one.
        """
        return self.from_homes_mm(points, bodies) < _TAKEN_SPACINGS * self.spacing_mm

    def averaged(self, values: np.ndarray) -> np.ndarray:
        """Each site's value, averaged with its neighbours'.

        Args:
            values: One for each site.
        """
        return self._links @ values / self._links.sum(1)

    def area_mm2(self, chosen: np.ndarray) -> float:
        """The area that some sites stand for.

        Args:
            chosen: Whether each site counts.
        """
        return float(self.areas_mm2 @ chosen)

    def centroid(self, chosen: np.ndarray) -> np.ndarray:
        """That of the area which some sites stand for.

        Args:
            chosen: Whether each site counts.
        """
        return np.average(self.points[chosen], 0, self.areas_mm2[chosen])

    def regions(self, chosen: np.ndarray, least_mm2: float) -> list[np.ndarray]:
        """The connected groups of some sites as masks, the largest first.

        Args:
            chosen: Whether each site counts.
            least_mm2: The area of the smallest group that is returned.
        """
        numbers = np.full(len(chosen), -1)
        numbers[chosen] = csgraph.connected_components(self._links[chosen][:, chosen], directed=False)[1]
        areas_mm2 = np.bincount(numbers[chosen], self.areas_mm2[chosen])
        return [numbers == number for number in np.argsort(-areas_mm2) if areas_mm2[number] >= least_mm2]

    def patch(self, chosen: np.ndarray) -> Surface:
        """The part of the scan that some sites stand for.

        Args:
            chosen: Whether each site counts.
        """
        return self.scan.with_triangles(chosen[self.of_vertex[self.scan.triangles[:, 0]]])

    def fitted(self, chosen: np.ndarray, starts: Sequence[np.ndarray]) -> np.ndarray:
        """The pose that lays some sites on the model best.

        Args:
            chosen: Whether each site counts.
            starts: The poses from which ICP sets out.
        """
        fit = PatchFit(self.patch(chosen), self.model)
        poses = [fit.refine(start, _FIT_STEPS, _FIT_POINTS) for start in starts]
        return min(poses, key=lambda pose: fit.cost(pose, _FIT_POINTS)) if len(poses) > 1 else poses[0]

    def anchors(self, chosen: np.ndarray) -> np.ndarray:
        """Some sites in the form that `tethered` takes.

        Args:
            chosen: Whether each site counts.
        """
        return np.column_stack([self.points[chosen], np.ones(chosen.sum())])

    def tethered(self, body: Body, target: np.ndarray, anchors: np.ndarray, stiffness: float) -> Body:
        """A body fitted again, with springs that draw it towards another pose.

        Args:
            body: Its pose is the start.
            target: The pose at which the springs are slack.
            anchors: (n, 4) where they hold it, in the scan's frame. A last coordinate of 0 instead of 1
                makes one a direction, which only a rotation moves.
            stiffness: What the anchors' mean squared travel costs, against the mean squared residual.
        """
        pose, points = body.pose, self.points[body.sites]
        for _ in range(_FIT_STEPS):
            heights, placed, held = self.heights(pose, body.sites), apply(pose, points), anchors @ pose[:3].T
            centre = placed.mean(0)
            slopes = np.einsum("ni,nij->nj", heights.normals, motion_slopes(placed - centre))
            weights = 1 - _loss(heights.signed_mm, _FITTING_NOISES * noise_mm(heights.signed_mm))
            weighted = slopes.T * weights / len(points)
            springs = motion_slopes(held - anchors[:, 3:] * centre)
            springs[:, :, 3:] *= anchors[:, 3:, None]
            springs, stretch = springs.reshape(-1, 6), (held - anchors @ target[:3].T).ravel()
            pulled = stiffness * springs.T / len(anchors)
            normal = weighted @ slopes + pulled @ springs
            normal += _DAMPING * np.diag(np.diag(normal))
            step = -np.linalg.lstsq(normal, weighted @ heights.signed_mm + pulled @ stretch, rcond=None)[0]
            pose = rigid(step[:3], centre + step[3:]) @ rigid(np.zeros(3), -centre) @ pose
        return body._replace(pose=pose)


def noise_mm(signed_mm: np.ndarray) -> float:
    """The standard deviation of residuals, whatever a minority of them does.

    Args:
        signed_mm: At least one.
    """
    return robust_sd(signed_mm, LEAST_NOISE_MM)


def turn_deg(first: np.ndarray, second: np.ndarray) -> float:
    """The angle of the rotation between two poses.

    Args:
        first: (4, 4) rigid.
        second: Likewise.
    """
    return float(np.degrees(Rotation.from_matrix(first[:3, :3].T @ second[:3, :3]).magnitude()))


def propose_bodies(
    sites: Sites, pose: np.ndarray, hints: Sequence[np.ndarray], may_search: bool
) -> list[Body]:
    """The largest part that one pose explains, then the largest of what is left, and so on.

    Args:
        sites: The scan and the model.
        pose: That of the whole scan, which may split the error across a break.
        hints: Masks of sites that are likely to be in one piece.
        may_search: Whether the first body may be sought all over the model, instead of near `pose`.
    """
    first, limit_mm = first_body(sites, pose, hints, may_search)
    bodies, left = [first], ~first.sites
    for _ in range(_MOST_BODIES - 1):
        regions = sites.regions(left, LEAST_BODY_MM2)
        regions = [each for each in regions if sites.area_mm2(each & sites.is_inner) > LEAST_BODY_MM2 / 2]
        if not regions:
            break
        body = _next_body(sites, regions[0], bodies, hints, limit_mm)
        if sites.area_mm2(body.sites) < LEAST_BODY_MM2:
            left &= ~regions[0]
        else:
            bodies.append(body)
            left &= ~body.sites
    return settled(sites, bodies)


def settled(sites: Sites, bodies: Sequence[Body]) -> list[Body]:
    """Bodies that share out the sites by which fits each best, the largest first.

    Args:
        sites: The scan and the model. Sites that no body explains belong to none.
        bodies: Roughly right. Those that are left with too little are dropped, but never the first.
    """
    bodies = list(bodies)
    for _ in range(_SETTLING_ROUNDS):
        heights_mm = np.array([sites.heights(body.pose).signed_mm for body in bodies])
        limit_mm = _FITTING_NOISES * noise_mm(np.abs(heights_mm).min(0))
        losses = np.array([sites.averaged(sites.averaged(_loss(each, limit_mm))) for each in heights_mm])
        shares = []
        for number, body in enumerate(bodies):
            own = (losses.argmin(0) == number) & _lies_on(sites, heights_mm[number], 2 * limit_mm)
            # A thin tail along the rim would lever the whole body out of place.
            regions = sites.regions(own & (sites.averaged(own) > _LEAST_OWN_SHARE), LEAST_BODY_MM2)
            if regions:
                own = np.any([each for each in regions if each is regions[0] or _mostly(each, body.sites)], 0)
                shares.append(Body(own, sites.fitted(own, [body.pose])))
        bodies = sorted(shares, key=lambda body: -sites.area_mm2(body.sites)) or bodies[:1]
    return bodies


def _mostly(region: np.ndarray, chosen: np.ndarray) -> bool:
    return bool(chosen[region].mean() > 0.5)


def _loss(signed_mm: np.ndarray, limit_mm: float) -> np.ndarray:
    """Nothing on the model, and nearly 1 well beyond the limit."""
    return signed_mm**2 / (signed_mm**2 + limit_mm**2)


def _lies_on(sites: Sites, signed_mm: np.ndarray, limit_mm: float) -> np.ndarray:
    return sites.averaged(_loss(signed_mm, limit_mm)) < 0.5


def first_body(
    sites: Sites, pose: np.ndarray, hints: Sequence[np.ndarray], may_search: bool
) -> tuple[Body, float]:
    """The largest part that one pose explains, and how near the model in mm a site must lie to count.

    Args:
        sites: The scan and the model.
        pose: That of the whole scan, which may split the error across a break.
        hints: Masks of sites that are likely to be in one piece.
        may_search: Whether it may be sought all over the model, instead of near `pose`.
    """
    everything = np.ones(len(sites.points), bool)

    def best(trials: list[Body]) -> tuple[Body, float]:
        noises_mm = [sites.noise_mm(each) for each in trials]
        limit_mm = _FITTING_NOISES * float(np.quantile(noises_mm, 0.25))
        return _grown(sites, everything, [each.pose for each in trials], limit_mm, []), limit_mm

    regions = _starting_regions(sites, everything, hints)
    trials = [Body(region, sites.fitted(region, [pose])) for region in regions]
    body, limit_mm = best(trials)
    is_sure = sites.area_mm2(body.sites) > sites.scan.area_mm2 / 2 and sites.noise_mm(body) < _CLOSE_FIT_MM
    is_off = sites.noise_mm(Body(everything, pose)) > _OFF_FIT_MM or _lies_far(sites, everything, pose)
    if is_sure or not may_search or not is_off:
        return body, limit_mm
    for half in _halves(sites):
        poses = candidate_poses(sites.patch(half), sites.model, _SEARCHED_POSES)
        trials.append(Body(half, sites.fitted(half, poses)))
    return best(trials)


def _next_body(
    sites: Sites, free: np.ndarray, earlier: list[Body], hints: Sequence[np.ndarray], limit_mm: float
) -> Body:
    """The largest among some free sites, starting from the first body's pose."""
    start = earlier[0].pose
    poses = [sites.fitted(region, [start]) for region in _starting_regions(sites, free, [free, *hints])]
    body = _grown(sites, free, poses, limit_mm, earlier)
    if body.sites.sum() > _EXPLAINED_SHARE * free.sum() or not _lies_far(sites, free, start):
        return body
    poses = [sites.fitted(free, [pose @ start]) for pose in _ways_home(sites, free, earlier)]
    return _grown(sites, free, [body.pose, *poses], limit_mm, earlier)


def _lies_far(sites: Sites, chosen: np.ndarray, pose: np.ndarray) -> bool:
    return bool(
        np.quantile(np.abs(sites.heights(pose, chosen).signed_mm), _EXPLAINED_SHARE) > _SEARCH_BEYOND_MM
    )


def _ways_home(sites: Sites, chosen: np.ndarray, earlier: list[Body]) -> list[np.ndarray]:
    """Motions in the model's frame that lay some sites on a place within reach that no body takes."""
    patch = sites.patch(chosen).moved(earlier[0].pose)
    points, normals = sites.model.sample(int(np.ceil(_SAMPLES_PER_MM2 * sites.model.area_mm2)))
    is_near = cKDTree(apply(earlier[0].pose, sites.points[chosen])).query(points)[0] < _REACH_MM
    is_free = is_near & (sites.from_homes_mm(points, earlier) > sites.spacing_mm)
    area_mm2 = is_free.sum() / _SAMPLES_PER_MM2
    if area_mm2 < LEAST_BODY_MM2:
        return []

    def is_possible(shifts_mm: np.ndarray, turns_deg: np.ndarray) -> np.ndarray:
        return (shifts_mm < _REACH_MM) & (turns_deg < MOST_TURN_DEG)

    return poses_on_points(patch, points[is_free], normals[is_free], area_mm2, is_possible)[:_SEARCHED_POSES]


def _grown(
    sites: Sites, free: np.ndarray, poses: list[np.ndarray], limit_mm: float, earlier: list[Body]
) -> Body:
    """The body that explains most of the free sites, without lying where an earlier one does."""

    def judged(pose: np.ndarray) -> tuple[float, Body]:
        losses = np.ones(len(free))
        losses[free] = _loss(sites.heights(pose, free).signed_mm, limit_mm)
        travel_mm = 0.0
        if earlier:
            placed = apply(pose, sites.points[free])
            travel_mm = np.linalg.norm(placed - apply(earlier[0].pose, sites.points[free]), axis=1).mean()
            losses[free] = np.maximum(losses[free], sites.is_taken(placed, earlier))
        own = free & (sites.averaged(losses * free) < sites.averaged(free) / 2)
        return losses[free].mean() + _LOSS_PER_MM * travel_mm, Body(own, pose)

    def grown(trial: tuple[float, Body]) -> tuple[float, Body]:
        for _ in range(_GROWING_ROUNDS):
            if sites.area_mm2(trial[1].sites) >= LEAST_BODY_MM2:
                trial = judged(sites.fitted(trial[1].sites, [trial[1].pose]))
        return trial

    trials = sorted(map(judged, poses), key=itemgetter(0))[:_GROWN_STARTS]
    return min(map(grown, trials), key=itemgetter(0))[1]


def _starting_regions(sites: Sites, free: np.ndarray, hints: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The free sites of each hint, and those around each of a few that lie far apart."""
    points, regions = sites.points[free], list(hints)
    from_starts_mm = np.linalg.norm(points - points.mean(0), axis=1)
    for _ in range(_STARTS):
        from_start_mm = np.linalg.norm(sites.points - points[from_starts_mm.argmax()], axis=1)
        from_starts_mm = np.minimum(from_starts_mm, from_start_mm[free])
        regions.append(from_start_mm <= np.quantile(from_start_mm[free], _START_SHARE))
    return [each & free for each in regions if sites.area_mm2(each & free) >= LEAST_BODY_MM2] or [free]


def _halves(sites: Sites) -> list[np.ndarray]:
    """On either side of each of the scan's two longest axes."""
    along = sites.points @ np.linalg.eigh(np.cov(sites.points.T))[1][:, 1:]
    is_past = (along > np.median(along, 0)).T
    return [*is_past, *~is_past]
