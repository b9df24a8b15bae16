"""The panel's jobs that do not concern the present scan. Each answers with a summary and its results."""

from typing import Any

from ...core.progress import Progress
from .wire import Message


def calibrate(**options: Any) -> Message:
    from ..calibrate import calibrate as run

    result = run(**options)
    return {"summary": str(result), "results": result.results}


def step(progress: Progress, **options: Any) -> Message:
    from ..reduction import measure_step

    picked = measure_step(**options)
    return {"summary": str(picked), "results": vars(picked)}


def reduction(progress: Progress, **options: Any) -> Message:
    from ..reduction import compare_reduction, describe_reduction

    results = compare_reduction(**options)
    return {"summary": describe_reduction(results), "results": results}
