import os
import subprocess
import sys

import pytest
from hypothesis import settings

from Testing.support import DATA, ROOT

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["USCARTILAGE_CACHE"] = str(tmp_path_factory.mktemp("compiled"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs the real test data, which is not at {DATA}.")
        pytest.skip("Real test data is absent. Point USCARTILAGE_TEST_DATA at it.")
    return DATA


@pytest.fixture(scope="session")
def segmenter():
    from UltrasoundCartilageSegLib import Segmenter

    return Segmenter(device="cpu")


@pytest.fixture(scope="session")
def elbow(tmp_path_factory):
    """A small simulated scan, with its files in `folder`."""
    from UltrasoundCartilageSegLib.simulation.elbow_scan import CONFIG, SWEEP, ElbowScan

    scan = ElbowScan(seed=7, frames=160, size=384)
    scan.folder = tmp_path_factory.mktemp("elbow")
    scan.write(scan.folder)
    scan.sweep, scan.config = scan.folder / SWEEP, scan.folder / CONFIG
    return scan


@pytest.fixture(scope="session")
def elbow_result(elbow, segmenter):
    from UltrasoundCartilageSegLib import read_sweep, reconstruct

    sweep = read_sweep(elbow.sweep, elbow.config)
    return reconstruct(sweep, reference=elbow.folder / "mri.stl", model=segmenter)


@pytest.fixture(scope="session")
def run():
    """Runs the command as a user would."""

    def command(*arguments):
        line = [sys.executable, "-m", "UltrasoundCartilageSegLib", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, encoding="utf-8", cwd=ROOT, timeout=300)

    return command
