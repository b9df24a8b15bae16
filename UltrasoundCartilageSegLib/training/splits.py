"""Which frames are held out. Neighbouring frames look alike, so they never go to different sides."""

from collections.abc import Sequence

import numpy as np

from ..core.errors import InputError

NO_SUBJECTS = (
    "No subjects are known, so runs of neighbouring frames were held out instead. One person may be on "
    "both sides, which flatters the scores; a folder for each subject avoids that."
)
_RUNS_PER_FOLD = 4


def folds_of_frames(count: int, folds: int) -> np.ndarray:
    """Each frame's fold, in runs of neighbours."""
    runs = folds * max(1, min(_RUNS_PER_FOLD, count // (5 * folds)))
    return (np.arange(count) * min(runs, count) // count + folds // 2) % min(folds, count)


def assign_folds(subjects: Sequence[str | None], folds: int, seed: int = 0) -> np.ndarray:
    """Each frame's fold: by subject where there are several, so with at most one fold for each."""
    if folds < 2 or len(subjects) < 2:
        raise InputError("Holding frames out needs at least two labelled frames and two folds.")
    names = sorted({name or "" for name in subjects})
    if len(names) < 2:
        return folds_of_frames(len(subjects), folds)
    order = np.random.default_rng(seed).permutation(len(names))
    fold_of = {name: place % folds for name, place in zip(names, order, strict=True)}
    return np.array([fold_of[name or ""] for name in subjects])
