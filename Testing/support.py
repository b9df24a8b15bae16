"""Data and shapes that tests and benchmarks share."""

import contextlib
import os
import socket
import threading
import time
from pathlib import Path

import numpy as np

from UltrasoundCartilageSegLib.comparison.distances import compare_surfaces
from UltrasoundCartilageSegLib.core.contours import Contour
from UltrasoundCartilageSegLib.core.surface import Surface, grid_triangles
from UltrasoundCartilageSegLib.core.transforms import apply, format_matrix, parse_matrix, random_rigid
from UltrasoundCartilageSegLib.core.volume import Volume
from UltrasoundCartilageSegLib.igtl.contents import image_content
from UltrasoundCartilageSegLib.igtl.framing import Message
from UltrasoundCartilageSegLib.io.meshes import read_mesh
from UltrasoundCartilageSegLib.io.sequence_writer import write_sequence
from UltrasoundCartilageSegLib.io.sweep import read_sweep
from UltrasoundCartilageSegLib.simulation.humerus import Humerus

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("USCARTILAGE_TEST_DATA", ROOT.parent / "shared" / "data"))
STORED = ROOT / "Testing" / "stored"
KNEE_PIXEL_MM = 0.0909
LIMB = ("plus/BoneUltrasound_L14.igs.mha", "plus/BoneUltrasound_L14_config.xml")
NWIRE_CONFIG = "plus/PlusDeviceSet_NwirePhantomFreehand_vtkVolumeReconstructorTest2.xml"


def sheet(function, u, v):
    """The surface of points function(u, v)."""
    points = np.stack(np.broadcast_arrays(*function(*np.meshgrid(u, v, indexing="ij"))), -1)
    return Surface(points.reshape(-1, 3).astype(float), grid_triangles(len(u), len(v)))


def spool(arc_deg, extra_radius=0.0):
    """A surface of revolution about x, shaped like a trochlea."""

    def point(x, angle):
        radius = 10 + 1.5 * np.cos(x / 4) + 0.05 * x + extra_radius
        return x, radius * np.cos(angle), -radius * np.sin(angle)

    return sheet(point, np.linspace(-20, 20, 81), np.radians(np.arange(*arc_deg, 2.0)))


def contour_of(articular_mm, bone_side_mm=None, pixel_mm=0.1, line_mm=0.25):
    """The contour that a perfect network would give for these displayed depths."""
    bone_side_mm = articular_mm + 1 if bone_side_mm is None else bone_side_mm
    rows = np.stack([articular_mm, bone_side_mm, bone_side_mm]).astype(np.float32) / pixel_mm
    return Contour(rows, np.isfinite(rows).astype(np.float32), 0.0, line_mm / pixel_mm, (0, 400))


def elbow_view(seed):
    """A 90° arc of a humerus's full width from its front edge, and the whole shell."""
    humerus = Humerus(seed)
    articular = humerus.articular_surface()
    angle = np.degrees(np.arctan2(-articular.vertices[:, 2], articular.vertices[:, 1]))
    angle = np.where(angle < -100, angle + 360, angle)
    return articular.with_vertices(angle < angle.min() + 90), humerus.cartilage_solid()


def knee_view():
    """The articular side of a real trochlea, chosen by the femur beneath it, and the shell."""
    cartilage = read_mesh(DATA / "knee-mri/femur_cart_smoothed_binary_resampled_10k_pts.vtk")[0]
    femur = read_mesh(DATA / "knee-mri/femur_mesh_10k_pts.vtk")[0]
    _, triangle, place = femur.closest(cartilage.vertices)
    outward = (cartilage.normals * femur.interpolate(femur.normals, triangle, place)).sum(1) > 0.5
    anterior = cartilage.vertices[:, 1] > cartilage.vertices[:, 1].max() - 25
    return cartilage.with_vertices(outward & anterior), cartilage


def segmented(model, voxel_mm):
    """The label map of a closed mesh: the voxels whose centres lie inside it."""
    import igl

    low, high = model.vertices.min(0) - voxel_mm, model.vertices.max(0) + voxel_mm
    ijk_to_ras = np.diag([*voxel_mm, 1.0])
    ijk_to_ras[:3, 3] = low
    kji = np.indices(np.ceil((high - low) / voxel_mm).astype(int)[::-1] + 1)
    centres = apply(ijk_to_ras, kji.reshape(3, -1).T[:, ::-1])
    turns = igl.fast_winding_number(model.vertices, model.triangles.astype(np.int64), centres)
    return Volume(np.abs(turns).reshape(kji.shape[1:]) > 0.5, ijk_to_ras)


def registration_trial(view, model, seed):
    """Registers a noisy view from a random pose: the worst error over the view, and the verdict."""
    rng = np.random.default_rng(seed)
    pose = random_rigid(rng, 100)
    noisy = Surface(view.vertices + rng.normal(0, 0.12, view.vertices.shape), view.triangles)
    found = compare_surfaces(noisy, model.moved(pose)).registration
    error = apply(found.reference_to_us @ pose, view.vertices) - view.vertices
    return float(np.linalg.norm(error, axis=1).max()), found


def rms_apart(first, second):
    """The larger of the two RMS distances between two surfaces."""
    return max(np.sqrt(np.mean(a.closest(b.vertices)[0] ** 2)) for a, b in ((first, second), (second, first)))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def with_dropouts(elbow, path, hidden):
    """The elbow's sweep, with the probe's marker hidden, and its pose 4 mm off, in some frames."""
    fields = elbow.frame_fields()
    for index in hidden:
        wrong = parse_matrix(fields[index]["ProbeToTrackerTransform"])
        wrong[:3, 3] += 2.3
        fields[index] |= {
            "ProbeToTrackerTransform": format_matrix(wrong),
            "ProbeToTrackerTransformStatus": "OUT_OF_VIEW",
        }
    write_sequence(path, (frame.pixels for frame in read_sweep(elbow.sweep)), fields)
    return read_sweep(path, elbow.config)


@contextlib.contextmanager
def scripted_server(*connections):
    """On loopback, sends each connection in turn its pieces of bytes, and then hangs up."""

    def serve():
        for pieces in connections:
            with contextlib.suppress(OSError), listener.accept()[0] as connection:
                for piece in pieces:
                    connection.sendall(piece)
                    time.sleep(0.002)
                connection.shutdown(socket.SHUT_WR)
                while connection.recv(4096):
                    pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def bare_images(sweep):
    """A version 1 stream of Image_Reference alone, which cannot show validity."""
    for number, frame in enumerate(sweep, 1):
        yield Message(
            "IMAGE", "Image_Reference", number << 28, image_content(frame.pixels, frame.image_to_reference)
        ).pack()


def scanned(scan, segmenter, earlier=None):
    """A simulated elbow's `Scan`, with no file between. With an earlier one, it is its next sweep."""
    from UltrasoundCartilageSegLib.core.frames import TrackedFrame
    from UltrasoundCartilageSegLib.core.poses import Calibration, PoseChain
    from UltrasoundCartilageSegLib.scan.pipeline import Scan

    names = ["ProbeToTracker", "ReferenceToTracker"]
    chain = PoseChain(Calibration({"ImageToProbe": scan.image_to_probe}), names)
    result = earlier or Scan(segmenter)

    def frames():
        for index, fields in enumerate(scan.frame_fields()):
            frame = TrackedFrame(scan.frame(index), float(fields["Timestamp"]), fields=fields)
            chain.place(frame)
            yield frame

    result.begin_sweep()
    result.add_frames(frames())
    return result
