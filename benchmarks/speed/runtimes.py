"""CLIP's image tower beside the same model on OpenVINO and ONNX Runtime, each in its fastest way of using the cores."""

import importlib.util
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reelseek.benchmarks.processes import scratch_folder, seconds_of
from reelseek.benchmarks.speed.extraction import Trial
from reelseek.benchmarks.speed.gate import cosines_of, in_batches, verdict
from reelseek.benchmarks.speed.torchcodec_loop import torchcodec_loop
from reelseek.core.arrays import Array, slices
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import Hardware, core_count
from reelseek.extract.encoders import onnx_runtime
from reelseek.extract.encoders.loading import load_pretrained
from reelseek.extract.encoders.pretrained import Pretrained

_BATCH_SIZE = 12


@dataclass(frozen=True)
class _Peer:
    """``run`` takes normalised ``(n, 3, h, w)`` float32, and is called from ``streams`` threads at once."""

    name: str
    streams: int
    run: Callable[[Array], Array]

    def encode(self, inputs: Array) -> Array:
        with ThreadPoolExecutor(self.streams) as pool:
            return np.concatenate(list(pool.map(self.run, (inputs[part] for part in slices(len(inputs), _BATCH_SIZE)))))


def _export(pretrained: Pretrained, folder: Path) -> dict[str, Path]:
    logging.disable(logging.INFO)  # The quantisers report on every node.
    graphs = {name: folder / f"{name}.onnx" for name in ("exported", "float32", "int8", "int8 in blocks")}
    example, sizes = torch.zeros(2, 3, 224, 224), ({0: torch.export.Dim.DYNAMIC},)
    visual = pretrained.module.get_submodule("visual")
    torch.onnx.export(visual, (example,), graphs["exported"], input_names=["x"], dynamic_shapes=sizes, verbose=False)
    onnx_runtime.optimise(graphs["exported"], graphs["float32"], fuse=False)
    onnx_runtime.quantise(graphs["float32"], graphs["int8 in blocks"])
    quantization = importlib.import_module("onnxruntime.quantization")
    quantization.quantize_dynamic(graphs["float32"], graphs["int8"], ["MatMul"], per_channel=True)
    return graphs


def _on_openvino(graph: Path, streams: int) -> _Peer:
    if not importlib.util.find_spec("openvino") or importlib.util.find_spec("openvino_telemetry"):
        raise ReelseekError("Install OpenVINO without its usage reporting: pip install --no-deps openvino")
    core = importlib.import_module("openvino").Core()
    model = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "bf16", "NUM_STREAMS": streams})
    idle = [model.create_infer_request() for _ in range(streams)]

    def run(inputs: Array) -> Array:
        request = idle.pop()
        request.start_async(inputs)
        request.wait()
        vectors = request.get_output_tensor().data.copy()
        idle.append(request)
        return vectors

    return _Peer("OpenVINO, bf16", streams, run)


def _on_onnx_runtime(name: str, graph: Path, streams: int) -> _Peer:
    library = importlib.import_module("onnxruntime")
    options = library.SessionOptions()
    options.intra_op_num_threads = core_count() // streams
    session = library.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return _Peer(f"ONNX Runtime, {name}", streams, lambda inputs: session.run(None, {"x": inputs})[0])


def _peers(graphs: dict[str, Path]) -> Iterator[Callable[[int], _Peer]]:
    yield partial(_on_openvino, graphs["exported"])
    for name in ("float32", "int8", "int8 in blocks"):
        yield partial(_on_onnx_runtime, name, graphs[name])


def _rate(peer: _Peer, inputs: Array) -> float:
    peer.encode(inputs[: _BATCH_SIZE * peer.streams])
    return len(inputs) / seconds_of(lambda: peer.encode(inputs))


def runtimes(videos: Path, large_videos: Path, count: int = 96, limit: int = 40) -> list[dict[str, Any]]:
    """Models alone on COUNT frames; then the fastest faithful one with torchcodec, on LIMIT VIDEOS and LARGE_VIDEOS."""
    with scratch_folder() as scratch:
        trial = Trial(scratch / "small", videos, ["clip"], limit, Hardware("cpu"))
        pretrained = load_pretrained(trial.first.spec)
        inputs = pretrained.normalise(torch.from_numpy(np.stack(trial.inputs(count)))).contiguous().numpy()
        expected = in_batches(lambda batch: pretrained.embed(torch.from_numpy(batch)).numpy(), inputs, _BATCH_SIZE)
        rows, faithful = [], []
        for start in _peers(_export(pretrained, scratch)):
            rates = {peer: _rate(peer, inputs) for peer in map(start, {1, core_count()})}
            peer = max(rates, key=rates.__getitem__)
            judged = verdict(cosines_of(peer.encode(inputs), expected))
            rows.append(_row(f"{peer.name}, model only", rates[peer], trial.model_rate()) | judged)
            if judged["passes_gate"]:
                faithful.append((rates[peer], start))
        _, fastest = max(faithful, key=lambda timed: timed[0])
        peer, large = fastest(core_count()), Trial(scratch / "large", large_videos, ["clip"], None, Hardware("cpu"))
        return [*rows, _whole_pipeline("small videos", trial, peer), _whole_pipeline("large videos", large, peer)]


def _whole_pipeline(label: str, trial: Trial, peer: _Peer) -> dict[str, Any]:
    def encode(batch: torch.Tensor) -> Array:
        return peer.run(batch.contiguous().numpy())

    wanted = [(item.video.path, trial.frame_numbers(item)[:, 0]) for item in trial.work]
    torchcodec_loop(encode, [(path, numbers[:2]) for path, numbers in wanted[: peer.streams]])
    peer_seconds = seconds_of(lambda: torchcodec_loop(encode, wanted))
    seconds, count = trial.seconds(trial.work), sum(len(numbers) for _, numbers in wanted)
    return _row(f"{peer.name}, with torchcodec, on {label}", count / peer_seconds, count / seconds)


def _row(peer: str, rate: float, our_rate: float) -> dict[str, Any]:
    return {"peer": peer, "rows_per_second": rate, "our_rows_per_second": our_rate, "ratio": our_rate / rate}


COMMANDS = (runtimes,)
