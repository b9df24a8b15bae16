from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from . import options

app = Typer(
    help="Measure a fracture, or a sister study's area, volume or needle.",
    epilog="Example: uscartilage measure reduction before after --out change",
    no_args_is_help=True,
)


@app.command()
def step(
    surface: Annotated[Path, Argument(help="A reconstructed surface.")],
    points: Annotated[Path, Argument(help="Slicer markups with a point on each side of the break.")],
    out: options.Out,
    radius: Annotated[float, Option(metavar="MM", min=0, help="Of the patch around each point.")] = 1.5,
    overwrite: options.Overwrite = False,
) -> None:
    """Step and gap between two picked points or patches.

    Example: uscartilage measure step result/surface.stl two-points.mrk.json --out step
    """
    from ..io.markups import read_points
    from ..workflows.reduction import measure_step

    print(measure_step(surface, read_points(points), radius, out, overwrite))


@app.command()
def reduction(
    before: Annotated[Path, Argument(help="The result folder of the scan before reduction.")],
    after: Annotated[Path, Argument(help="That of the scan after it.")],
    out: options.Out,
    overwrite: options.Overwrite = False,
) -> None:
    """Step and gap before and after, and how far the fragment moved against the intact part.

    Example: uscartilage measure reduction before after --out change
    """
    from ..workflows.reduction import compare_reduction, describe_reduction

    with options.progress_bar() as progress:
        progress("Comparing", 0, 0)
        results = compare_reduction(before, after, out, overwrite)
    print(f"{describe_reduction(results)}\nReport: {out / 'report.html'}")
