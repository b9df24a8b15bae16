import pytest


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    from Testing.host.application import Host

    host = Host(tmp_path_factory.mktemp("slicer"))
    yield host
    host.widget.cleanup()


@pytest.fixture
def host(application):
    """The panel as a user first meets it. Any exception in a slot or an observer fails the test."""
    import slicer

    slicer.mrmlScene.Clear(0)
    application.choose("source", "demo")
    for name in ("calibrationFile", "sweepFile"):
        application.find(name).text = ""
    application.find("recordingsFolder").text = str(application.folder / "recordings")
    yield application
    faults, application.faults[:] = list(application.faults), []
    assert not faults


@pytest.fixture(scope="session")
def fractured(tmp_path_factory):
    """The sweep and the calibration of an elbow with a step and a gap of 2 mm."""
    from UltrasoundCartilageSegLib import Hardships, simulate_elbow

    folder = tmp_path_factory.mktemp("fractured")
    simulate_elbow(folder, 12, 260, 320, passes="crossing", hardships=Hardships(2, 2))
    return folder / "elbow.igs.mha", folder / "device-set.xml"


@pytest.fixture
def answer(host, monkeypatch):
    """Makes the next file or folder dialog return a path."""

    def choose(path):
        dialogs = {
            name: staticmethod(lambda *_: str(path)) for name in ("getOpenFileName", "getExistingDirectory")
        }
        monkeypatch.setattr(host.qt, "QFileDialog", type("QFileDialog", (), dialogs))

    return choose
