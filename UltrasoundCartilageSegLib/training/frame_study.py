"""The elbow study: networks are scored on frames, and their surfaces are compared with MRI or CT."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..comparison.reference import Reference
from ..comparison.reference_model import load_reference
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.statistics import compare_methods
from ..core.tissues import TISSUES
from ..datasets.dataset import Dataset
from ..datasets.sequences import device_set_in, sequences_in
from ..io.output import staged, write_json
from ..io.results import results_document
from ..io.sweep import Sweep, read_sweep
from ..networks.registry import ARCHITECTURES
from ..report.overlays import HEAT_MAP_TOP_MM, heat_map, outlined
from ..report.page import write_page
from ..scan.job import reconstruct
from ..segmentation.preparation import prepare_still
from ..segmentation.segmenter import Segmenter
from .evaluate import evaluate
from .study_folder import MODEL_NAME, OUTCOME_NAME
from .study_trainer import StudyTrainer

_REFERENCE_STEMS = ("mri", "ct", "reference")
_EXAMPLE_FRAMES = 3  # for each network, at most: they share one row of the report
_logger = logging.getLogger(__name__)


@dataclass
class TestSubject:
    """A subject that no network learns from, with the model that its surfaces are compared with."""

    name: str
    sweeps: list[Sweep]
    reference: Reference


def find_test_subjects(root: Path, dataset: Dataset) -> list[TestSubject]:
    """The subjects with a sweep and a reference model. Faults in those are raised now, before any training.

    Args:
        root: The dataset's folder.
        dataset: Its frames. If they label no tissue that can be reconstructed, there are no test subjects.
    """
    tissue = _shown_class(dataset)
    if tissue not in TISSUES:
        return []
    subjects = []
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        models = [
            path for path in sorted(folder.iterdir()) if path.name.lower().split(".")[0] in _REFERENCE_STEMS
        ]
        paths = [*sequences_in(folder), *folder.glob("poses.csv")]
        if not (models and paths):
            continue
        is_ct = models[0].name.lower().startswith("ct")
        reference = Reference(models[0], surface="bone" if is_ct else None)
        sweeps = [read_sweep(path, device_set_in(folder)) for path in paths]
        load_reference(reference).side_for(TISSUES[tissue])
        for sweep in sweeps:
            sweep.require_poses()
        subjects.append(TestSubject(folder.name, sweeps, reference))
    return subjects


def frame_study(
    dataset: Dataset, subjects: list[TestSubject], out: Path, trainer: StudyTrainer
) -> dict[str, Any]:
    """Train and test each network that is not yet done, write the report, and return its results.json.

    Args:
        dataset: All labelled frames, the test subjects' included.
        subjects: From `find_test_subjects`.
        out: The folder to work in.
        trainer: The networks and their settings.
    """
    test_names = sorted(subject.name for subject in subjects)
    development = dataset.only([frame for frame in dataset.frames if frame.subject not in test_names])
    test = dataset.only([frame for frame in dataset.frames if frame.subject in test_names])
    outcomes = {}
    for network in trainer.networks:
        folder = out / network
        trainer.train_once(development, folder / MODEL_NAME, network)
        if not (folder / OUTCOME_NAME).exists():
            scored = test if test.frames else development
            _test(folder, scored, subjects, trainer.device, trainer.progress_of(network))
        outcomes[ARCHITECTURES[network].title] = json.loads(
            (folder / OUTCOME_NAME).read_text(encoding="utf-8")
        )
    notes = list(dict.fromkeys(dataset.notes + trainer.notes))
    if not test.frames:
        notes.append(
            "No test subject has masks, so the 2D scores come from the validation frames. Those also chose "
            "each network's weights, so the scores may be a little too high."
        )
    results = results_document(
        networks=outcomes,
        statistics=_statistics(outcomes, notes),
        subjects={"development": development.subjects, "test": test_names},
        notes=notes,
        settings=trainer.shared_settings(),
    )
    _write_report(out, trainer.networks, results, _shown_class(dataset))
    return results


def _shown_class(dataset: Dataset) -> str:
    """The class that the report is about: the first labelled tissue, or else the first class."""
    return next((name for name in TISSUES if name in dataset.classes), dataset.classes[0])


def _test(
    folder: Path, frames: Dataset, subjects: list[TestSubject], device: str, progress: Progress
) -> None:
    """Score the model in `folder`, and write its images and then its outcome there."""
    model = folder / MODEL_NAME
    outcome = evaluate(model, frames, device=device, progress=progress)
    outcome["surfaces"] = {}
    segmenter = Segmenter(model, device)
    shown = _shown_class(frames)
    with staged(folder) as scratch:
        _write_examples(scratch, segmenter, frames, shown)
        for number, subject in enumerate(subjects):
            heat_map_path = scratch / f"surface-{number}.jpg"
            outcome["surfaces"][subject.name] = _compare(subject, shown, segmenter, heat_map_path, progress)
    with staged(folder) as scratch:
        write_json(scratch / OUTCOME_NAME, outcome)


def _write_examples(folder: Path, segmenter: Segmenter, dataset: Dataset, shown: str) -> None:
    """Evenly spread frames that the model has not learnt, with its outline and the label's."""
    unseen = [
        frame
        for frame in dataset.frames
        if shown in frame.class_of.values() and frame.checksum not in segmenter.card.trained_frames
    ]
    spacing = len(unseen) // _EXAMPLE_FRAMES
    for number, frame in enumerate(unseen[spacing // 2 :: spacing + 1]):
        pixels, truth = dataset.read(frame)
        (found,) = segmenter.masks([prepare_still(segmenter.card, pixels, frame.pixel_mm)])
        image = outlined(pixels, truth[shown], found[shown], around=truth[shown])
        (folder / f"frame-{number}.jpg").write_bytes(image)


def _compare(
    subject: TestSubject, tissue: str, segmenter: Segmenter, heat_map_path: Path, progress: Progress
) -> dict[str, Any]:
    """A subject's entry under `surfaces`. That a network finds no surface is a result, not a fault."""
    try:
        result = reconstruct(
            subject.sweeps, tissue=tissue, reference=subject.reference, model=segmenter, progress=progress
        )
    except InputError as error:
        _logger.debug("A network gave no surface for %s, as the report will say: %s", subject.name, error)
        return {"failure": str(error)}
    if (comparison := result.comparison) is None:
        return {"failure": result.comparison_problem}
    heat_map_path.write_bytes(heat_map(comparison.surface))
    return comparison.to_dict()


def _statistics(outcomes: dict[str, Any], notes: list[str]) -> dict[str, Any] | None:
    """On each subject's RMS from reference to ultrasound, the study's own figure. It may add to `notes`."""
    rms_mm: dict[str, list[Any]] = {
        title: [(each.get("reference_to_us") or {}).get("rms_mm") for each in outcome["surfaces"].values()]
        for title, outcome in outcomes.items()
    }
    if not any(rms_mm.values()):
        notes.append(
            "No subject has both a sweep and a model named mri, ct or reference, so there is no 3D test."
        )
        return None
    failed = [title for title, values in rms_mm.items() if None in values]
    if failed:
        notes.append(f"The statistics leave out {', '.join(failed)}, which gave no surface for some subject.")
    complete = {title: values for title, values in rms_mm.items() if title not in failed}
    means = {title: float(np.mean(values)) for title, values in complete.items()}
    return compare_methods(complete) | {"mean_rms_mm": means}


def _write_report(out: Path, networks: list[str], results: dict[str, Any], shown: str) -> None:
    images = {
        ARCHITECTURES[name].title: {
            path.stem: path.read_bytes() for path in sorted((out / name).glob("*.jpg"))
        }
        for name in networks
    }
    details = {key: results[key] for key in ("subjects", "settings", "software")}
    with staged(out) as scratch:
        write_page(
            scratch / "report.html",
            "study.html",
            details,
            notes=results["notes"],
            results=results,
            images=images,
            shown=shown,
            top_mm=HEAT_MAP_TOP_MM,
        )
        write_json(scratch / "results.json", results)
