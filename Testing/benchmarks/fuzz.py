"""Mangled input for the hand-written parsers: python -m Testing.benchmarks.fuzz [COUNT [PARSER…]]"""

import contextlib
import random
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
from fastcrc import crc64

from UltrasoundCartilageSegLib import InputError
from UltrasoundCartilageSegLib.igtl.assembler import Assembler
from UltrasoundCartilageSegLib.igtl.contents import image_content, transform_content
from UltrasoundCartilageSegLib.igtl.framing import Message, Parser
from UltrasoundCartilageSegLib.io.pose_table import read_pose_table
from UltrasoundCartilageSegLib.io.sequence_header import read_header
from UltrasoundCartilageSegLib.io.sequence_reader import count_whole_frames, read_pixels
from UltrasoundCartilageSegLib.io.sequence_writer import write_sequence

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
NASTY = [
    *(
        b"0 -1 99999 4294967296 1e999 nan inf , "
        b'; " = := ( ) # list vector LOCAL gzip True \xff\xfe \xd9\xa3 . ..'
    ).split(),
    *(b"", b"\0", b"\n", b"\r", b"\t", b" ", b"\xff" * 8, b"\x7f\xc0\0\0"),
]


def mangled(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, kind = rng.randrange(len(data) + 1), rng.random()
        if kind < 0.3:
            data[at : at + 1] = rng.randbytes(1)
        elif kind < 0.8:
            word = re.compile(rb"[\w.]*").match(data, at)
            data[at : word.end() if kind < 0.6 else at] = rng.choice(NASTY)
        elif kind < 0.9:
            del data[at : at + rng.choice((1, 9, 9999))]
        else:
            data[at:at] = data[(start := rng.randrange(len(data) + 1)) : start + 40]
    return bytes(data)


def sequences(folder):
    samples = []
    for compress in (False, True):
        write_sequence(folder / "a", PIXELS, [{"Timestamp": "1"}] * 2, compress)
        samples.append((folder / "a").read_bytes())
    for layout in ("4 3 2\nkinds: domain domain list", "2 4 3 1\nkinds: list domain domain domain"):
        header = f"NRRD0004\ntype: uint8\nsizes: {layout}\nspace directions: (0.1,0,0) (0,0.1,0)\n"
        samples.append(f"{header}axis 0 index values:=0 1\n\n".encode() + PIXELS.tobytes())

    def parse(rng):
        (folder / "a").write_bytes(mangled(rng, rng.choice(samples)))
        header = read_header(folder / "a")
        return header.frame_bytes and count_whole_frames(header) and list(read_pixels(header))

    return parse


def pose_tables(folder):
    matrix = ",".join(f"m{row}{column}" for row in range(3) for column in range(4))
    samples = [
        f"file,time,{matrix}\na.png,0.5,0.1,0,0,5,0,0.1,0,6,0,0,0.1,7\n".encode(),
        b"Title\nFile;X (mm);Y;Z;qx;qy;qz;qw;status\na.png;1,5;2;3;0;0;0;1;OK\n",
    ]

    def parse(rng):
        (folder / "a").write_bytes(mangled(rng, rng.choice(samples)))
        return read_pose_table(folder / "a")

    return parse


def streams(_):
    pose, xml = (
        transform_content(np.eye(4) * 2),
        b'<TrackedFrame><FrameField Name="A" Value="1"/></TrackedFrame>',
    )
    tracked = (
        np.array([3, 1, 1, 4, 3, 1, 0, 12, 0, len(xml), 7, *[0] * 32], ">u2").tobytes() + xml + bytes(12)
    )
    contents = {
        "IMAGE": image_content(PIXELS[0], np.eye(4)),
        "TRACKEDFRAME": tracked,
        "TRANSFORM": pose,
        "POSITION": bytes(24),
        "TDATA": b"ProbeToReference".ljust(22, b"\0") + pose,
    }
    samples = [
        Message(kind, "ProbeToReference", 5, content, {"TransformStatus": "OK"}, version).pack()
        for kind, content in contents.items()
        for version in (1, 2)
    ]

    def parse(rng):
        data, assembler = mangled(rng, rng.choice(samples)), Assembler()
        if rng.random() < 0.8:  # a valid size and checksum take it past the envelope
            data = (
                data[:42] + np.array([len(data[58:]), crc64.ecma_182(data[58:])], ">u8").tobytes() + data[58:]
            )
        return [frame for message in Parser().feed(data) for frame in assembler.add(message)] + [
            *assembler.flush()
        ]

    return parse


PARSERS = {"sequence": sequences, "pose-table": pose_tables, "openigtlink": streams}


def fuzz(parser, count):
    """How many inputs gave something, and the slowest one's seconds. Only a plain refusal is caught."""
    accepted, slowest_s, rng = 0, 0.0, random.Random(0)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parse = PARSERS[parser](Path(folder))
        for _ in range(count):
            start = time.perf_counter()
            with contextlib.suppress(InputError):
                accepted += bool(parse(rng))
            slowest_s = max(slowest_s, time.perf_counter() - start)
    return accepted, slowest_s


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    for name in sys.argv[2:] or PARSERS:
        accepted, slowest_s = fuzz(name, count)
        memory_mb = psutil.Process().memory_info().rss / 1e6
        print(
            f"{name}: {count} inputs, {accepted} read, slowest {slowest_s:.2f} s, {memory_mb:.0f} MB",
            flush=True,
        )
