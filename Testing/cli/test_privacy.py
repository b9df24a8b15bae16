"""No command reaches for the network unasked."""

import os
import subprocess
import sys

from Testing.support import ROOT

# Python's own sockets are watched from within. Native libraries' would show in the child's descriptors.
PROGRAM = """
import shlex, sys, threading, time, psutil
reached = []
sys.addaudithook(lambda event, arguments: reached.append((event, arguments[1:])) if event in
                 ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname") else None)
def watch():
    while True:
        reached.extend(each.raddr for each in psutil.Process().net_connections("inet") if each.raddr)
        time.sleep(0.02)
threading.Thread(target=watch, daemon=True).start()
from UltrasoundCartilageSegLib.cli.main import app
from UltrasoundCartilageSegLib.segmentation import runtime
runtime._COMPILE_AFTER_PIXELS = 1
for line in sys.argv[1].strip().splitlines():
    app(shlex.split(line), standalone_mode=False)
assert "onnxruntime" in sys.modules and not reached, reached
"""
COMMANDS = """
simulate elbow --frames 70 --size 192 --out e
info e/elbow.igs.mha --config e/device-set.xml
reconstruct e/elbow.igs.mha --config e/device-set.xml --out r
compare r/surface.stl e/mri.stl --out c
measure reduction r r --out m
volume e/elbow.igs.mha --config e/device-set.xml --out v.nrrd
simulate muscles --count 12 --out set
study set --networks pspnet --encoder resnet50 --size 64 --epochs 12 --out s
measure area set --model s/pspnet/model.safetensors --out a
segment set/images --model s/pspnet/model.safetensors --out masks
simulate volumes thyroid --count 1 --out t
measure volume t/thyroid-01.nrrd --outline t/thyroid-01-outline.mrk.json --out ml
"""


def test_no_command_opens_a_connection_or_writes_a_path(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", PROGRAM, COMMANDS], cwd=tmp_path, env=environment, check=True)
    written = [
        path for path in tmp_path.rglob("*.*") if path.suffix in (".html", ".json", ".safetensors", ".csv")
    ]
    assert len(written) > 15
    assert not [
        path for path in written if any(str(each).encode() in path.read_bytes() for each in (tmp_path, ROOT))
    ]
