"""Installs what the worker needs and Slicer lacks, leaving Slicer's own packages as they are."""

import importlib
import tempfile
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import slicer

# By the name that is imported, since any build of OpenCV or torch will do.
REQUIREMENTS = {
    "torch": "torch>=2.2",
    "cv2": "opencv-python-headless>=4.9",
    "fastcrc": "fastcrc>=0.3",
    "igl": "libigl>=2.6",
    "isal": "isal>=1.6",
    "jinja2": "jinja2>=3.1",
    "numba": "numba>=0.60",
    "plotly": "plotly>=6",
    "safetensors": "safetensors>=0.4",
}
SLICERS_OWN = ("numpy", "scipy", "vtk", "simpleitk", "pillow", "pydicom", "requests")


def missing() -> list[str]:
    from packaging.requirements import Requirement

    importlib.invalidate_caches()

    def isMet(module: str, requirement: Requirement) -> bool:
        version = _version(requirement.name)
        return bool(find_spec(module)) and (version is None or requirement.specifier.contains(version, True))

    return [text for module, text in REQUIREMENTS.items() if not isMet(module, Requirement(text))]


def install() -> None:
    if REQUIREMENTS["torch"] in missing() and find_spec("PyTorchUtils"):
        # The PyTorch extension picks the CUDA build that suits this machine.
        logic = importlib.import_module("PyTorchUtils").PyTorchUtilsLogic()
        logic.installTorch(askConfirmation=False, torchVersionRequirement=">=2.2")
    if wanted := missing():
        with tempfile.TemporaryDirectory() as folder:
            constraints = Path(folder, "constraints.txt")
            pins = (f"{name}=={version}\n" for name in SLICERS_OWN if (version := _version(name)))
            constraints.write_text("".join(pins), encoding="utf-8")
            slicer.util.pip_install([*wanted, "--prefer-binary", "--constraint", str(constraints)])


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
