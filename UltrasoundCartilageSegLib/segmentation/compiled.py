"""A network of one input size as an ONNX Runtime graph, in 8-bit integers or in float32."""

import hashlib
import logging
import os
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch
from torch import nn

from .devices import Forward

_KEPT_FILES = 12


def _onnx_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reads this once, on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    return onnxruntime


class Compiler:
    """Graphs are cached by the network's weights. They hold no picture."""

    def __init__(self, network: nn.Module) -> None:
        self._network, digest = network, hashlib.blake2b(torch.__version__.encode(), digest_size=12)
        for weights in network.state_dict().values():
            digest.update(
                np.from_dlpack(weights.flatten()[:: weights.numel() // 4096 + 1].contiguous()).tobytes()
            )
        folder = os.environ.get("USCARTILAGE_CACHE") or platformdirs.user_cache_path("UltrasoundCartilageSeg")
        self._stem = Path(folder, digest.hexdigest())

    def path(self, shape: Sequence[int], kind: str) -> Path:
        return self._stem.with_name(f"{self._stem.name}-{shape[-2]}x{shape[-1]}-{kind}.onnx")

    def forward(self, samples: Sequence[torch.Tensor], kind: str) -> Forward:
        """`kind` is "int8", whose ranges come from `samples`, or "float32"."""
        runtime, path = _onnx_runtime(), self.path(samples[0].shape, kind)
        if not path.exists():
            self._compile(samples, kind, path)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception:
            path.unlink(missing_ok=True)
            raise

        def run(batch: torch.Tensor) -> torch.Tensor:
            answers = [
                session.run(None, {"frames": each[None]})[0] for each in np.from_dlpack(batch.contiguous())
            ]
            return torch.from_dlpack(np.concatenate(answers))

        return run

    def _compile(self, samples: Sequence[torch.Tensor], kind: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            graph = Path(folder, "graph.onnx")
            options: dict[str, Any] = {"dynamo": False} if torch.__version__ >= "2.5" else {}
            with torch.inference_mode(False), torch.no_grad():
                example = torch.zeros(samples[0].shape)
                torch.onnx.export(
                    self._network, (example,), str(graph), input_names=["frames"], opset_version=17, **options
                )
            if kind == "int8":
                _quantise(graph, samples)
            os.replace(graph, path)
        for old in sorted(path.parent.glob("*.onnx"), key=os.path.getmtime)[:-_KEPT_FILES]:
            old.unlink(missing_ok=True)


def _quantise(graph: Path, samples: Sequence[torch.Tensor]) -> None:
    import onnx
    from onnxruntime import quantization

    feeds = iter([{"frames": np.from_dlpack(each.contiguous())} for each in samples])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    model = onnx.load(graph)
    convolutions = [node.name for node in model.graph.node if node.op_type == "Conv"]
    logging.disable(logging.WARNING)  # it advises on the root logger
    try:
        quantization.quantize_static(
            model,
            graph,
            Reader(),
            per_channel=True,
            # Without VNNI instructions, products of full 8-bit weights overflow.
            reduce_range=not getattr(torch.cpu, "_is_vnni_supported", bool)(),
            activation_type=quantization.QuantType.QUInt8,
            # The first sees faint contrasts, and the sign of the last decides every mask.
            nodes_to_exclude=[convolutions[0], convolutions[-1]],
        )
    finally:
        logging.disable(logging.NOTSET)
