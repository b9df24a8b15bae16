import numpy as np
import pytest
import SimpleITK

from UltrasoundCartilageSegLib import InputError
from UltrasoundCartilageSegLib.io.calibration import load_calibration
from UltrasoundCartilageSegLib.io.device_set import Clipping

MATRIX = np.array([[0.1, 0, 0, 5], [0, 0, -0.1, 6], [0, 0.1, 0, 7], [0, 0, 0, 1]])


def image_to_probe(path):
    return load_calibration(path)[0].transforms["ImageToProbe"]


@pytest.mark.parametrize(("between", "point"), [(" ", "."), (",", "."), (";", ","), ("\t", ",")])
def test_text_matrices(tmp_path, between, point):
    rows = (between.join(str(value).replace(".", point) for value in row) for row in MATRIX)
    (tmp_path / "m.txt").write_text("\r\n".join(rows))
    np.testing.assert_allclose(image_to_probe(tmp_path / "m.txt"), MATRIX)


@pytest.mark.parametrize("name", ["m.tfm", "m.h5"])
def test_itk_files_hold_the_inverse_in_lps(tmp_path, name):
    stored = SimpleITK.AffineTransform([10, 0, 0, 0, 0, -10, 0, 10, 0], [50, 70, 60])
    SimpleITK.WriteTransform(stored, str(tmp_path / name))
    np.testing.assert_allclose(image_to_probe(tmp_path / name), MATRIX, atol=1e-12)


def test_a_transform_saved_by_slicer(data):
    assert image_to_probe(data / "slicer-files/ImageToTransd.h5")[0, 0] == pytest.approx(0.19368, 1e-4)


def test_a_broken_device_set_names_the_attribute(tmp_path):
    (tmp_path / "a.xml").write_text(
        '<P><CoordinateDefinitions><Transform From="Image" To="Probe" Matrix="1 2"/>'
        "</CoordinateDefinitions></P>"
    )
    with pytest.raises(InputError, match='Matrix="1 2"'):
        load_calibration(tmp_path / "a.xml")


def test_a_fan_has_the_area_of_its_sector():
    mask = Clipping(None, (-30, 30), (200, 0), (50, 200)).mask((300, 400))
    assert mask.sum() == pytest.approx(np.pi / 6 * (200**2 - 50**2), rel=0.01)
