"""Whether a pose that came embedded in an image can be believed.

PLUS keeps embedding poses while a marker is hidden. Only the transforms behind one can vouch for it.
"""

from collections.abc import Mapping

from .transforms import reachable, split_name

OK, MISSING, INVALID, UNKNOWN = "OK", "MISSING", "INVALID", "UNKNOWN"
PROBE_NAMES = ("Probe", "Transducer")
OTHER_TOOLS = ("Stylus", "Needle", "Pointer")


def statuses_in(fields: Mapping[str, str]) -> dict[str, str]:
    """Each transform's status by its name."""
    suffix = "TransformStatus"
    return {key.removesuffix(suffix): value.upper() for key, value in fields.items() if key.endswith(suffix)}


def embedded_status(statuses: Mapping[str, str], frame: str) -> str:
    """The status of an ImageTo`frame`, given those of the same frame's other transforms."""
    links = {
        name: ends
        for name in statuses
        if (ends := split_name(name)) and not any(end.startswith(OTHER_TOOLS) for end in ends)
    }
    starts = [start for start, _ in links.values()]
    # A probe by another name could be any tool, so then all of them must be in view.
    probes = [name for name in PROBE_NAMES if name in starts] or starts
    for name, (start, _) in links.items():
        if start in ("Image", frame, *probes) and statuses[name] != OK:
            return statuses[name]
    tracked = [name for name, ends in links.items() if "Image" not in ends or frame in ends]
    return OK if any(reachable(tracked, start).get(frame) for start in ("Image", *probes)) else UNKNOWN
