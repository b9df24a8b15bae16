"""Pays for imports and compilation before a scan, so that the first frames do not."""

from collections.abc import Iterator

import numpy as np


def warm_up() -> Iterator[None]:
    """Yields between its steps, so that real work can cut it short."""
    from ..core.contours import Candidates, Contour
    from ..core.tissues import Interface
    from ..scan.fusion import Fusion
    from ..segmentation.retracing import retrace
    from ..segmentation.segmenter import Segmenter

    yield
    Segmenter().contour(np.zeros((64, 64), np.uint8), 0.2)
    yield
    # A blank frame gives nothing to retrace, so here is a band.
    band = np.array([[20], [30], [30]], np.float32).repeat(16, 1)
    retrace(np.zeros((64, 16), np.uint8), Candidates(band, np.ones_like(band)), 0.12, 0.24)
    yield
    # Any flat sweep will do, so long as it is large enough to give a surface.
    fusion = Fusion("bone")
    rows = np.full((len(Interface), 40), 50, np.float32)
    for step in range(30):
        pose = np.diag([0.2, 0.2, 0.2, 1.0])
        pose[2, 3] = step / 4
        fusion.add(Contour(rows, np.ones_like(rows), 0, 1, (0, 100)), pose)
    fusion.surface()
    yield
