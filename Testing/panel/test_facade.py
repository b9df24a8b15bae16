"""The facade against what real PythonQt answered. It may refuse, but never answer differently."""

import functools
import gc
import pathlib
import time

import numpy as np

PROBES = (pathlib.Path(__file__).parents[1] / "host/pythonqt-behaviour.tsv").read_text().splitlines()


def written(value):
    if isinstance(value, list | tuple):
        return f"{'l' if isinstance(value, list) else 't'}({','.join(map(written, value))})"
    return repr(value) if isinstance(value, str | bytes | int | float | None) else f"<{type(value).__name__}>"


def answer(qt, probe):
    def spin(milliseconds):
        end = time.monotonic() + milliseconds / 1000
        while time.monotonic() < end:
            qt.QApplication.processEvents()

    names = {
        "qt": qt,
        "np": np,
        "gc": gc,
        "pathlib": pathlib,
        "functools": functools,
        "got": [],
        "spin": spin,
    }
    *statements, last = probe.replace("\\n", "\n").split(" ;; ")
    try:
        for statement in statements:
            exec(statement, names)
        return written(eval(last, names))
    except Exception as error:
        return f"!{type(error).__name__}"


def test_the_facade_agrees_with_pythonqt_or_refuses(application, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.ini").write_text("b=false\nn=3\n")
    results = [
        (probe, expected, answer(application.qt, probe))
        for probe, expected in (line.split("\t") for line in PROBES)
    ]
    application.faults.clear()  # some probes raise in their slots on purpose
    # A missing name is a refusal too, though `hasattr` hides it.
    answered = [each for each in results if not each[2].startswith("!") and not each[0].startswith("hasattr")]
    assert not (wrong := [each for each in answered if each[2] != each[1]]), str(wrong)
    assert sum(expected == found for _, expected, found in results) >= 115
