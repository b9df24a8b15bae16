"""The `measure` commands."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from ..core.errors import InputError
from . import options

app = Typer(
    help="Measure a fracture, or a sister study's area, volume or needle.",
    epilog="Example: uscartilage measure reduction before after --out change",
    no_args_is_help=True,
)
Model = Annotated[Path | None, Option(metavar="FILE", help="A trained model, unless the input is a mask.")]
Tissue = Annotated[str | None, Option(metavar="NAME", help="Which class or segment, if there are several.")]
Ticks = Annotated[float | None, Option(metavar="MM", help="Scale: the distance between a ruler's ticks.")]
ScaleLine = Annotated[float | None, Option(metavar="MM", help="Scale: the length of a vertical scale line.")]


@app.command()
def step(
    surface: Annotated[Path, Argument(help="A reconstructed surface.")],
    points: Annotated[Path, Argument(help="Slicer markups with a point on each side of the break.")],
    out: options.Out,
    radius: Annotated[
        float, Option(metavar="MM", min=0, help="The radius of the patch around each point.")
    ] = 1.5,
    overwrite: options.Overwrite = False,
) -> None:
    """Step and gap between two picked points or patches.

    Example: uscartilage measure step result/surface.stl two-points.mrk.json --out step
    """
    from ..findings.reduction import measure_step
    from ..io.markups import read_points

    print(measure_step(surface, read_points(points), radius, out, overwrite))


@app.command()
def reduction(
    before: Annotated[Path, Argument(help="The result folder of the scan before reduction.")],
    after: Annotated[Path, Argument(help="The result folder of the scan after reduction.")],
    out: options.Out,
    overwrite: options.Overwrite = False,
    keep_names: options.KeepNames = False,
) -> None:
    """Step and gap before and after, whether the break was rescanned, and how far each fragment moved.

    Example: uscartilage measure reduction before after --out change
    """
    from ..findings.reduction import compare_reduction, describe_reduction

    with options.progress_bar() as progress:
        progress("Comparing", 0, 0)
        results = compare_reduction(before, after, out, overwrite, keep_names=keep_names)
    print(f"{describe_reduction(results)}\nReport: {out / 'report.html'}")


@app.command()
def area(
    images: Annotated[Path, Argument(help="An image or mask, a folder of them, or a dataset.")],
    out: options.Out,
    model: Model = None,
    pixel_size: options.PixelSize = None,
    ticks: Ticks = None,
    scale_line: ScaleLine = None,
    clicks: Annotated[
        str | None, Option(metavar="X,Y,X,Y,MM", help="Scale: two pixels and their distance.")
    ] = None,
    tissue: Tissue = None,
    slice_distance: Annotated[
        float | None, Option(metavar="MM", min=0, help="The distance between images, to get a volume.")
    ] = None,
    manual: Annotated[Path | None, Option(metavar="CSV", help="Manual areas to compare with.")] = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """A muscle's area and echo intensity in each image, with doubtful ones flagged.

    Example: uscartilage measure area screens --model rectus.safetensors --ticks 10 --out areas
    """
    from ..studies.muscle.job import Scale, describe_areas, measure_area

    given = Scale(pixel_size, ticks, scale_line, _parse_clicks(clicks) if clicks else None)
    with options.progress_bar() as progress:
        results = measure_area(
            images,
            out,
            model=model,
            scale=given,
            tissue=tissue,
            slice_distance_mm=slice_distance,
            manual=manual,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"{describe_areas(results)}\nReport: {out / 'report.html'}")


@app.command()
def scale(
    images: Annotated[list[Path], Argument(help="Images, or folders of them.")],
    ticks: Ticks = None,
    scale_line: ScaleLine = None,
) -> None:
    """Print each image's scale, from its ruler, its scale line or its DICOM header.

    Example: uscartilage measure scale screens --ticks 10
    """
    from ..io.untracked_images import image_files, open_images
    from ..studies.muscle.scale import MM_PER_CM, Scale

    given = Scale(ticks_mm=ticks, line_mm=scale_line)
    for path in image_files(images):
        source = open_images(path)
        width_mm = given.of(next(source.frames()))
        if not width_mm and source.pixel_mm:
            _, width_mm = source.pixel_mm
        if width_mm:
            print(f"{path.name}: {MM_PER_CM / width_mm:.2f} pixels/cm")
        else:
            print(f"{path.name}: no scale; give --ticks or --scale-line")


@app.command()
def volume(
    source: Annotated[Path, Argument(help="A segmentation, a volume or a tracked sweep.")],
    out: options.Out,
    model: Model = None,
    method: Annotated[
        Literal["level-set", "grabcut", "tree", "wall"] | None,
        Option(help="An interactive method, which needs no model."),
    ] = None,
    outline: Annotated[
        list[Path] | None, Option(metavar="MARKUPS", help="A closed curve around the gland; repeat for more.")
    ] = None,
    inside: Annotated[Path | None, Option(metavar="MARKUPS", help="Points inside the gland.")] = None,
    outside: Annotated[Path | None, Option(metavar="MARKUPS", help="Points outside it.")] = None,
    tissue: Tissue = None,
    config: options.Config = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    keep_names: options.KeepNames = False,
) -> None:
    """A gland's millilitres beside the ellipsoid estimate, from a mask, a model or a few Slicer markups.

    Example: uscartilage measure volume neck.nrrd --method level-set --outline contour.mrk.json --out thyroid
    """
    from ..studies.thyroid.job import measure_volume

    with options.progress_bar() as progress:
        measured = measure_volume(
            source,
            out,
            model=model,
            method=method,
            outlines=outline or (),
            inside=inside,
            outside=outside,
            tissue=tissue,
            config=config,
            device=device,
            overwrite=overwrite,
            progress=progress,
            keep_names=keep_names,
        )
    print(f"{measured}\nReport: {out / 'report.html'}")


@app.command()
def needle(
    source: Annotated[Path, Argument(help="A segmentation, or an MRI.")],
    out: options.Out,
    model: Model = None,
    entry: Annotated[
        Path | None, Option(metavar="MARKUPS", help="A point near where the needle enters.")
    ] = None,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="A segmentation to measure errors against.")
    ] = None,
    tissue: Tissue = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    keep_names: options.KeepNames = False,
) -> None:
    """A needle's tip and axis, also as Slicer markups.

    Example: uscartilage measure needle mri.nrrd --model liver.safetensors --out needle
    """
    from ..studies.needle.job import measure_needle

    with options.progress_bar() as progress:
        measured = measure_needle(
            source,
            out,
            model=model,
            entry=entry,
            truth=truth,
            tissue=tissue,
            device=device,
            overwrite=overwrite,
            progress=progress,
            keep_names=keep_names,
        )
    print(f"{measured}\nReport: {out / 'report.html'}")


def _parse_clicks(text: str) -> list[float]:
    try:
        return [float(each) for each in options.names(text)]
    except ValueError as error:
        raise InputError("Write the clicks as five numbers, such as 20,100,20,196,10.") from error
