"""ONNX Runtime, with its usage reporting off. Import it only through here."""

import os
from pathlib import Path
from typing import Any

# This is read once, as the library loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

from reelseek.core.hardware import core_count

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(3)

VERSION: str = onnxruntime.__version__
_Level = onnxruntime.GraphOptimizationLevel
_ON_CPU = ["CPUExecutionProvider"]


def open_graph(path: Path) -> Any:
    """A session for a graph that ``optimise`` wrote. Several threads may run it at once."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = _Level.ORT_DISABLE_ALL
    options.intra_op_num_threads = core_count()
    # A thread that spins while it waits gains little, and beside other work it doubles the time.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, _ON_CPU)


def optimise(source: Path, target: Path, *, fuse: bool) -> None:
    """Fold constants and, with ``fuse``, join operations. Weights go beside the graph, from where they are mapped."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = _Level.ORT_ENABLE_EXTENDED if fuse else _Level.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{target.stem}.data")
    # The quantiser knows MatMul, and not the Gemm that this one would make of it.
    onnxruntime.InferenceSession(source, options, _ON_CPU, disabled_optimizers=["MatMulAddFusion"])


def quantise(source: Path, target: Path) -> None:
    """int8 weights and activations, with a step for every 64 values so that outlier channels do no harm."""
    from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

    settings = DefaultWeightOnlyQuantConfig(block_size=64, is_symmetric=True, accuracy_level=4, bits=8)
    quantiser = MatMulNBitsQuantizer(str(source), algo_config=settings)
    quantiser.process()
    quantiser.model.save_model_to_file(str(target), use_external_data_format=True)
