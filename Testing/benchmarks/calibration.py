"""The figures in docs/calibration.md, on PLUS's samples: python -m Testing.benchmarks.calibration"""

import tempfile
from pathlib import Path

import numpy as np

from Testing.calibration.test_calibration_steps import CONFIG, SAMPLE, landmark_difference_mm
from Testing.support import DATA
from UltrasoundCartilageSegLib import calibrate, read_sweep
from UltrasoundCartilageSegLib.core.transforms import format_matrix
from UltrasoundCartilageSegLib.io.sequence_writer import write_sequence


def delayed(path, out, lag_s):
    sweep = read_sweep(path)
    fields = [dict(frame.fields) for frame in sweep.frames]
    times = np.array([float(each["Timestamp"]) for each in fields])
    for name in ("ProbeToTrackerTransform", "ReferenceToTrackerTransform"):
        numbers = np.array([each[name].split() for each in fields], float)
        late = np.column_stack([np.interp(times - lag_s, times, column) for column in numbers.T])
        for each, matrix in zip(fields, late.reshape(-1, 4, 4), strict=True):
            left, _, right = np.linalg.svd(matrix[:3, :3])
            matrix[:3, :3] = left @ right
            each[name] = format_matrix(matrix)
    write_sequence(out, (frame.pixels for frame in sweep), fields)
    return out


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for lag_s in (0, 0.1, 0.4):
            sweep, validation = (delayed(DATA / each, Path(name, each[5:]), lag_s) for each in SAMPLE)
            results = calibrate("space", sweep, DATA / CONFIG, validation=validation).results
            print(f"Delayed by {lag_s} s: lag {results['lag_s']:.3f} s,", results["validation"])
        print(f"Landmarks: {landmark_difference_mm(DATA, Path(name, 'phantom')):.3f} mm")
    video, tracker = (
        DATA / f"plus/WaterTankBottomTranslation{part}.igs.mha"
        for part in ("VideoBuffer", "TrackerBuffer-trimmed")
    )
    print(f"Water tank: {1000 * calibrate('time', video, tracker=tracker).results['lag_s']:.1f} ms")
