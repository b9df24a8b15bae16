"""The `simulate` commands."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from ..core.acoustics import SCANNER_SPEED_M_S, Speeds
from ..core.errors import InputError
from . import options

if TYPE_CHECKING:
    from ..simulation.limb_motion import LimbMotion

app = Typer(
    help="Write synthetic sweeps and datasets.",
    epilog="Example: uscartilage simulate elbow --out elbow",
    no_args_is_help=True,
)
Count = Annotated[int, Option(min=1, help="How many to simulate.")]
Side = Annotated[int, Option(min=64, max=2048, help="Pixels along each side of a frame, 35 mm if linear.")]


@app.command()
def elbow(
    out: options.Out,
    seed: options.Seed = 0,
    frames: Annotated[int, Option(min=10, max=100_000, help="Frames in the sweep.")] = 450,
    size: Side = 768,
    passes: Annotated[
        Literal["side-by-side", "tilted", "crossing", "matched", "distal", "posterior"],
        Option(help="How the probe's passes lie. The last two are other windows on the same bone."),
    ] = "side-by-side",
    step: Annotated[float, Option(metavar="MM", min=0, max=20, help="A fracture's step.")] = 0,
    gap: Annotated[float, Option(metavar="MM", min=0, max=20, help="A fracture's gap.")] = 0,
    injury: Annotated[
        Literal[
            "step", "gap", "step-and-gap", "hinged", "impacted", "comminuted", "missing", "defect", "flap"
        ]
        | None,
        Option(help="An injury whose size, place and direction the seed decides."),
    ] = None,
    joint: Annotated[
        Literal["plain", "child", "ridged", "worn", "bare"],
        Option(help="An intact but awkward joint, or bare bone for --tissue bone."),
    ] = "plain",
    other_bones: Annotated[
        bool, Option("--other-bones", help="Add the radial head and the coronoid.")
    ] = False,
    calibration_error: Annotated[
        float, Option(metavar="MM", min=0, max=5, help="An error to put into the calibration.")
    ] = 0,
    lag: Annotated[
        float, Option(metavar="S", min=-1, max=1, help="A delay between the images and their poses.")
    ] = 0,
    tissue_speed: options.TissueSpeed = SCANNER_SPEED_M_S,
    dropouts: Annotated[bool, Option("--dropouts", help="Lose tracking and contact at times.")] = False,
    rough: Annotated[
        bool,
        Option(
            "--rough",
            help="An everyday scan: anyone's elbow, a limb that settles, an uneven hand and faint frames.",
        ),
    ] = False,
    motion: Annotated[
        list[str] | None,
        Option(
            metavar="FRAME,MM,DEG",
            help="Move the limb this far, in a random direction. Repeatable; replaces the motion of --rough.",
        ),
    ] = None,
    fan_deg: Annotated[
        float, Option(metavar="DEG", help="The angle of a curvilinear probe's fan. 0 is a linear probe.")
    ] = 0,
    face_radius: Annotated[float, Option(metavar="MM", help="Of a curvilinear probe's face.")] = 20,
    unstated_fan: Annotated[
        bool, Option("--unstated-fan", help="Leave the fan out of the device set.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """A tracked sweep with its device set, true masks, surface and motions, and "MRI" model.

    A fracture's true figures are written to true-fracture.json.

    Example: uscartilage simulate elbow --seed 3 --out elbow
    """
    from ..simulation.hardships import Hardships
    from ..simulation.job import simulate_elbow
    from ..simulation.probe import Probe

    preset = Hardships.rough(seed) if rough else Hardships()
    hardships = replace(
        preset,
        step_mm=step,
        gap_mm=gap,
        injury=injury,
        joint=joint,
        other_bones=other_bones,
        calibration_error_mm=calibration_error,
        lag_s=lag,
        tissue_speed_m_s=Speeds(tissue_speed).tissue_m_s,
        dropouts=dropouts,
        motions=tuple(_limb_motion(text, seed) for text in motion or ()) or preset.motions,
    )
    probe = Probe(fan_deg, face_radius, states_fan=not unstated_fan)
    with options.progress_bar() as progress:
        simulate_elbow(out, seed, frames, size, overwrite, progress, passes, hardships, probe)
    print(f"Simulated elbow: {out}")


def _limb_motion(text: str, seed: int) -> "LimbMotion":
    import numpy as np

    from ..simulation.hardships import Stream
    from ..simulation.limb_motion import LimbMotion

    try:
        frame, shift_mm, rotation_deg = text.split(",")
        rng = np.random.default_rng([seed, Stream.PRESET, int(frame)])
        return LimbMotion.random(rng, float(shift_mm), float(rotation_deg), int(frame))
    except ValueError as error:
        raise InputError(
            f"--motion {text} is not a frame's number, a shift in millimetres and a rotation in degrees. "
            "Give all three, as in --motion 200,1.5,2."
        ) from error


@app.command("frames")
def random_frames(out: options.Out, count: Count = 100, seed: options.Seed = 0) -> None:
    """Widely randomised 2D frames with their masks (1 cartilage, 2 bone).

    Example: uscartilage simulate frames --count 500 --out dataset
    """
    from ..training.simulated_datasets import DATASET_PIXEL_MM, simulate_frames

    with options.progress_bar() as progress:
        simulate_frames(out, count, seed, progress)
    print(f"{count} frames with {DATASET_PIXEL_MM} mm pixels: {out}")


@app.command()
def subjects(
    out: options.Out,
    count: Annotated[int, Option(min=2, help="Elbows for training and validation.")] = 12,
    test: Annotated[int, Option(min=0, help="Further elbows, each with a sweep and its MRI.")] = 5,
    frames: Annotated[int, Option(min=2, help="Labelled frames of each elbow.")] = 40,
    size: Side = 384,
    tissue: Annotated[Literal["cartilage", "bone"], Option(help="Bone gives bare femurs.")] = "cartilage",
    seed: options.Seed = 0,
) -> None:
    """A dataset for the study command, with a folder for each elbow or femur.

    Example: uscartilage simulate subjects --out elbows
    """
    from ..training.simulated_datasets import simulate_subjects

    with options.progress_bar() as progress:
        simulate_subjects(out, count, test, frames, size, seed, progress, tissue)
    print(f"{count} + {test} simulated subjects: {out}")


@app.command()
def muscles(
    out: options.Out,
    count: Count = 100,
    hard_share: Annotated[
        float, Option(min=0, max=1, help="The share of wasted muscles, with faint borders.")
    ] = 0.0,
    seed: options.Seed = 0,
) -> None:
    """Panoramic screens of a thigh muscle, with masks and true areas. The ticks are 10 mm apart.

    Example: uscartilage simulate muscles --out muscles
    """
    from ..studies.muscle.dataset import simulate_muscles

    with options.progress_bar() as progress:
        simulate_muscles(out, count, seed, hard_share, progress)
    print(f"{count} simulated muscles: {out}")


@app.command()
def volumes(
    kind: Annotated[Literal["thyroid", "liver"], Argument(help="3D ultrasound, or MRI with a needle.")],
    out: options.Out,
    count: Count = 12,
    seed: options.Seed = 0,
) -> None:
    """Volumes with their segmentations.

    Example: uscartilage simulate volumes thyroid --out thyroids
    """
    from ..studies.needle.dataset import simulate_livers
    from ..studies.thyroid.dataset import simulate_thyroids

    simulate = simulate_thyroids if kind == "thyroid" else simulate_livers
    with options.progress_bar() as progress:
        simulate(out, count, seed, progress)
    print(f"{count} simulated volumes: {out}")
