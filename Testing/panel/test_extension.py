"""What must hold for the module to load and install in the real application."""

import ast
import json
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from Testing.support import ROOT
from Testing.test_docs import blocks

MODULE = ROOT / "UltrasoundCartilageSeg"
# Checked against Slicer 5.12's source. All else that the module names must be in slicer-core 5.12.
APPLICATION_ONLY = {
    "slicer.app.defaultScenePath",
    "slicer.app.processEvents",
    "slicer.app.temporaryPath",
    "slicer.modules.colors",
    "slicer.modules.models",
    "slicer.modules.sequences",
}
# Stands in for Slicer's own macros, and copies what they are told to.
SLICER_CONFIG = """
set(Slicer_USE_FILE "${CMAKE_CURRENT_LIST_DIR}/empty.cmake")
set(Slicer_EXTENSION_GENERATE_CONFIG "${Slicer_USE_FILE}")
set(Slicer_EXTENSION_CPACK "${Slicer_USE_FILE}")
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    configure_file(${file} "${CMAKE_BINARY_DIR}/shipped/${file}" COPYONLY)
  endforeach()
endfunction()
"""


def files_under(folder, base):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(base).as_posix() for path in paths} - {"CMakeLists.txt"}


def test_cmake_ships_every_file_and_the_shipped_module_runs(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "empty.cmake").touch()
    cmake = Path(sys.executable).parent / "cmake"
    subprocess.run([cmake, "-S", ROOT, "-B", tmp_path, f"-DSlicer_DIR={tmp_path}"], check=True)
    expected = files_under(MODULE, MODULE)
    expected |= files_under(ROOT / "UltrasoundCartilageSegLib", ROOT) | files_under(ROOT / "Resources", ROOT)
    assert files_under(tmp_path / "shipped", tmp_path / "shipped") == expected
    assert [path.name for path in MODULE.glob("*.py")] == ["UltrasoundCartilageSeg.py"]
    program = (
        "import sys; from Testing.host.application import Host\n"
        "host = Host(sys.argv[1], sys.argv[1] + '/shipped')\n"
        "assert host.module.ROOT.name == 'shipped' and not host.description.icon.isNull()\n"
        "host.widget.cleanup()"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=ROOT, check=True)


def test_every_slicer_name_exists(application):
    import slicer
    import slicer_core

    used = set()
    for path in MODULE.rglob("*.py"):
        attributes = (
            node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Attribute)
        )
        used |= {name for name in map(ast.unparse, attributes) if re.fullmatch(r"slicer(\.\w+){1,2}", name)}
    homes = {"util": slicer.util, "mrmlScene": slicer.vtkMRMLScene}
    for name in used - APPLICATION_ONLY - {"slicer.app", "slicer.modules", "slicer.qMRMLNodeComboBox"}:
        _, first, *rest = name.split(".")
        home = homes.get(first) or getattr(slicer_core, first)
        assert all(hasattr(home, each) for each in rest), name
    assert "slicer.util.LazyImport" not in used  # in slicer-core, but not in Slicer 5.12
    assert len(used) > 25


def test_the_catalogue_entry_matches_cmake():
    entry = json.loads((ROOT / "UltrasoundCartilageSeg.json").read_text())
    depends = re.search(r"set\(EXTENSION_DEPENDS (.*)\)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert entry["build_dependencies"] == depends.split()


def test_one_button_installs_what_is_missing_and_pins_slicers_own(host, monkeypatch):
    import slicer

    from UltrasoundCartilageSegParts import dependencies

    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(dependencies.REQUIREMENTS.values()) <= set(declared)
    calls = []

    def pip_install(arguments):
        calls.append((arguments[:-3], Path(arguments[-1]).read_text()))
        monkeypatch.undo()

    monkeypatch.setattr(slicer.util, "pip_install", pip_install)
    monkeypatch.setattr(dependencies, "REQUIREMENTS", dependencies.REQUIREMENTS | {"numba": "numba>=999"})
    host.widget.panel._checkPackages()
    host.widget.panel.refresh()
    assert not host.find("startStop").enabled
    host.click("install")
    assert calls[0][0] == ["numba>=999"]
    assert f"numpy=={metadata.version('numpy')}" in calls[0][1]
    assert host.find("startStop").enabled and not host.find("install").visible


def test_the_manuals_console_example(host, elbow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(elbow.folder, tmp_path / "elbow")
    exec(blocks("docs/scripting.md", "py")[0], {})
    assert (tmp_path / "exported/registered.stl").exists()
