"""How a report shows findings whose content is known, because they are made here."""

import html
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from Testing.support import STORED
from UltrasoundCartilageSegLib import compare_reduction
from UltrasoundCartilageSegLib.comparison.relative_motion import Estimate, Motion
from UltrasoundCartilageSegLib.core.surface import Surface
from UltrasoundCartilageSegLib.findings.fragments import Fragment
from UltrasoundCartilageSegLib.findings.verdict import Continuity, Doubt, Findings, FractureLine, Suspect
from UltrasoundCartilageSegLib.report import appearance
from UltrasoundCartilageSegLib.report.page import write_report
from UltrasoundCartilageSegLib.report.pictures import continuity_picture, misfit_picture

POINTS = np.array([[20.0, 5, 0], [20, 10, 0]])
CLEAR = Findings((), (), field_area_mm2=800, assessed_area_mm2=800, crossed_area_mm2=800)


def broken(**figures):
    names = [f"{size}{kind}_mm" for size in ("step", "gap") for kind in ("", "_uncertainty", "_at_least")]
    line = FractureLine(POINTS, **{name: np.full(2, figures.get(name, np.nan)) for name in names})
    return replace(CLEAR, lines=(line,))


def plate():
    """40 by 20 mm, in squares of half a millimetre."""
    x, y = np.meshgrid(np.linspace(0, 40, 81), np.linspace(0, 20, 41))
    corners = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack([corners + np.array(offsets) for offsets in ((0, 1, 82), (0, 82, 81))])
    return Surface(np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]), triangles)


def words_in(report):
    """What the reader sees under the title and the disclaimer."""
    body = report.read_text(encoding="utf-8").split("clinical decision on it.")[1].split("<script")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def shares_of(picture):
    """Of the surface's pixels, by the legend's label. Shade changes a colour's brightness only."""
    pixels = np.asarray(Image.open(io.BytesIO(picture.jpeg)), float).reshape(-1, 3)
    pixels = pixels[(pixels.min(1) < 240) & (pixels.max(1) > 60)]
    colours = np.array([each.rgb for each in picture.legend], float)
    nearest = (pixels @ (colours / np.linalg.norm(colours, axis=1)[:, None]).T).argmax(1)
    return {each.label: np.mean(nearest == index) for index, each in enumerate(picture.legend)}


@pytest.fixture
def shown(tmp_path):
    def words(fracture):
        results = json.loads((STORED / "results/results.json").read_text(encoding="utf-8"))
        write_report(tmp_path / "report.html", results | {"fracture": fracture, "notes": ["Note."]}, plate())
        return words_in(tmp_path / "report.html")

    return words


def test_each_verdict_leads_in_its_own_colour_and_only_clear_is_green(shown):
    cases = {
        "Break found": broken(step_mm=2, step_uncertainty_mm=0.3),
        "Break suspected": replace(CLEAR, suspects=(Suspect(POINTS, Doubt.STEPS),)),
        "Scan incomplete": replace(CLEAR, assessed_area_mm2=0, crossed_area_mm2=0),
        "Scanned area intact": CLEAR,
    }
    for headline, findings in cases.items():
        words = shown(findings.to_dict())
        assert words.startswith(findings.message.replace(f"{headline}.", headline) + " Note.")
        assert "Intact Not assessed Suspect Broken" in words
    colours = [appearance.banner(each.to_dict()).colour for each in cases.values()]
    assert len(set(colours)) == 4 and colours[-1] == appearance.GREEN


@pytest.mark.parametrize(
    ("figures", "step", "gap"),
    [
        ({"step_mm": 2.04, "step_uncertainty_mm": 0.3}, "2.0 ± 0.3 mm", "not measured"),
        ({"gap_at_least_mm": 12.99}, "not measured", "at least 12.9 mm"),
    ],
)
def test_a_bound_and_a_missing_figure_never_pass_for_measurements(shown, figures, step, gap):
    fracture = broken(**figures).to_dict()
    assert f"{step} largest step {gap} largest gap" in shown(fracture)
    assert appearance.point_labels(fracture["lines"][0]) == [f"step {step}, gap {gap}"] * 2


def test_fragments_are_listed(shown):
    exact = Motion(np.eye(4), Estimate(2.34, 0.1, 2.2, 0.1), Estimate(11.6, 1, 10, 1))
    loose = Motion(np.eye(4), Estimate(4, 3, 2.39, 3), Estimate(5, 9, 0.4, 9))
    sunk = Fragment(120, POINTS[0], POINTS, exact, -1.5, "sunk")
    proud = Fragment(120, POINTS[1], POINTS, loose, 0.8, "proud")
    words = shown(replace(CLEAR, fragments=(sunk, proud)).to_dict())
    assert words.startswith("Break found")
    assert (
        "1 120 mm² sunk by 1.5 mm 2.3 mm 12° 2 120 mm² proud by 0.8 mm at least 2.3 mm not measured" in words
    )


def test_the_picture_gives_each_state_its_share_of_the_surface():
    surface = plate()
    states = np.digitize(surface.vertices[:, 0], (16, 28, 36))
    shares = shares_of(continuity_picture(surface.with_maps(continuity=states), CLEAR.to_dict()))
    expected = {each.name.replace("_", " ").capitalize(): 0.4 - 0.1 * each for each in Continuity}
    assert shares == pytest.approx(expected, abs=0.03)
    assert shares_of(continuity_picture(surface, CLEAR.to_dict()))["Not assessed"] > 0.97


def test_the_misfits_picture_tells_above_from_below():
    surface = plate()
    misfit_mm = np.array([-1, 0.2, 1])[np.digitize(surface.vertices[:, 0], (4, 28))]
    surface = surface.with_maps(misfit_mm=misfit_mm, compared=np.ones(len(misfit_mm), bool))
    shares = shares_of(misfit_picture(surface, 0.3))
    assert (shares["Below the model"], shares["Above the model"]) == pytest.approx((0.1, 0.3), abs=0.03)


def test_a_result_of_the_release_has_no_verdict(shown, tmp_path):
    stored = json.loads((STORED / "results/results.json").read_text(encoding="utf-8"))["fracture"]
    unbroken = stored | {"lines": [], "max_step_mm": None, "message": "No break was found."}
    for fracture in (stored, unbroken):
        words = shown(fracture)
        assert words.startswith("No verdict") and "does not show that the surface is intact" in words
    compare_reduction(STORED / "results", STORED / "results", tmp_path / "reduced")
    words = words_in(tmp_path / "reduced/report.html")
    assert f"Before No verdict {stored['max_step_mm']:.1f} ±" in words and "After No verdict" in words


def test_a_misfit_follows_the_verdict_only_if_it_exceeds_the_errors(elbow_result, tmp_path):
    comparison = elbow_result.comparison
    wrong = replace(
        elbow_result, comparison=replace(comparison, misfit=replace(comparison.misfit, cause="shape"))
    )
    for result, is_second in ((elbow_result, False), (wrong, True)):
        verdict, misfit = result.fracture.message, result.comparison.misfit.message
        printed = str(result).splitlines()
        assert printed[0] == verdict and printed.count(misfit) == 1 and (printed[1] == misfit) == is_second
        words = words_in(result.save(tmp_path, overwrite=True))
        assert (words.index(misfit) == len(verdict)) == is_second == ("Above the model" in words)
