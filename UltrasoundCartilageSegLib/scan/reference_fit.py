"""The reference model as a go-between, for sweeps that no overlap ties together."""

import logging
from collections.abc import Sequence

from ..comparison.reference_model import ReferenceModel
from ..comparison.registration import register
from ..comparison.sides import matching_side
from ..core.contours import Placed
from ..core.robust import robust_rms
from ..core.tissues import TISSUES
from ..poses.windows import ReferenceFit
from .fusion import fuse
from .settings import Settings

_logger = logging.getLogger(__name__)


def fit_reference(
    reference: ReferenceModel, settings: Settings, frames: Sequence[Placed]
) -> ReferenceFit | None:
    """Register the reference to the surface of some frames. It gives None if the model fits them poorly.

    Args:
        reference: The model. Its landmarks are not used, since they hold for one window only.
        settings: The scan's.
        frames: In the order of their recording.
    """
    tissue = TISSUES[settings.tissue]
    try:
        side = reference.side_for(tissue)
        interface = tissue.outer if side == tissue.outer_side else tissue.inner
        surface = fuse(tissue.name, frames, settings.speeds).surface(interface)
        if not len(surface.triangles):
            return None
        model = matching_side(reference.mesh, side)
        found = register(surface, model)
    except Exception:
        _logger.info("The model could not be registered, so it places no sweep.", exc_info=True)
        return None
    if found.poor_fit:
        return None
    distances_mm = model.moved(found.reference_to_us).closest(surface.vertices)[0]
    return ReferenceFit(found.reference_to_us, robust_rms(distances_mm), next(iter(found.undetermined), None))
