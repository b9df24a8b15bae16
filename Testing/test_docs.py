"""The manual's examples, run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from Testing.support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    ("page", "language", "made"),
    [
        ("docs/commands.md", "sh", "result/report.html"),
        ("docs/surfaces.md", "sh", "result/report.html"),
        ("docs/fractures.md", "sh", "verdict/report.html"),
        ("docs/scripting.md", "python", "result/report.html"),
        ("docs/training.md", "sh", "scores/report.html"),
        ("docs/calibration.md", "sh", "check/results.json"),
        ("docs/bone.md", "sh", "comparison/report.html"),
        ("docs/thyroid.md", "sh", "comparison/report.html"),
        ("docs/muscle.md", "sh", "areas/report.html"),
        ("docs/needle.md", "sh", "needle/needle.mrk.json"),
    ],
)
def test_examples(page, language, made, tmp_path, request):
    samples = {"PLUS": str(request.getfixturevalue("data") / "plus")} if "calibration" in page else {}
    shell = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        [*shell, blocks(page, language)[0]],
        cwd=tmp_path,
        env=os.environ | {"PATH": path} | samples,
        check=True,
    )
    assert (tmp_path / made).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
