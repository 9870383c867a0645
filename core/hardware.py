"""Which device computes, and in what precision."""

import ctypes
import os
import platform
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

from reelseek.core.errors import ReelseekError, unknown

if TYPE_CHECKING:
    import torch

Precision = Literal["auto", "half", "float32"]
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def core_count() -> int:
    """The cores that this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(allowed, int(asked)) if asked.isdigit() and int(asked) else allowed


def reuse_freed_memory() -> None:
    """By default glibc returns each large tensor's memory to the system, and the next pays to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


@dataclass(frozen=True)
class Hardware:
    """A request for a device and a precision. torch is imported only once it is asked what it means.

    Attributes:
        device: ``auto``, ``cpu``, ``cuda`` (every GPU), ``cuda:N`` or ``mps``.
        precision: ``auto`` is the fastest that passes the fidelity gate, ``half`` rules out int8, and
            ``float32`` runs each library's own model.
    """

    device: str = "auto"
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise unknown("device", self.device, ["auto", "cpu", "cuda", "cuda:0", "mps"])
        if self.precision not in get_args(Precision):
            raise unknown("precision", self.precision, get_args(Precision))

    @property
    def names_a_gpu(self) -> bool:
        return self.device not in ("auto", "cpu")

    @property
    def cuda_number(self) -> int | None:
        """Which CUDA device to use if there is one. A device that was named must exist."""
        if self.names_a_gpu:
            self.each_device()
        return None if self.device in ("cpu", "mps") else int(self.device.partition(":")[2] or 0)

    def each_device(self) -> list["Hardware"]:
        """One ``Hardware`` for every device that the request covers."""
        import torch

        if self.device == "mps":
            if not torch.backends.mps.is_available():
                raise ReelseekError("Device 'mps' was asked for, but torch finds no Apple GPU on this machine.")
            return [self]
        count = 0 if self.device == "cpu" else torch.cuda.device_count()
        present = [f"cuda:{number}" for number in range(count)]
        if self.device in ("auto", "cpu"):
            present = present or ["cpu"]
        elif self.device != "cuda":
            present = [name for name in present if name == self.device]
        if not present:
            raise ReelseekError(f"Device '{self.device}' was asked for, but this machine has {count} GPUs.")
        return [replace(self, device=name) for name in present]

    @property
    def torch_device(self) -> "torch.device":
        import torch

        return torch.device(self.each_device()[0].device)

    @property
    def dtype(self) -> "torch.dtype":
        """The floating-point type for inference."""
        import torch

        if self.precision == "float32":
            return torch.float32
        if self.torch_device.type != "cpu":
            return torch.float16
        return torch.bfloat16 if _cpu_has("avx512_bf16", "amx_bf16") else torch.float32

    @property
    def uses_onednn(self) -> bool:
        """Whether oneDNN's pre-packed kernels apply."""
        import torch

        on_cpu = self.precision != "float32" and self.torch_device.type == "cpu"
        return on_cpu and torch.backends.mkldnn.is_available() and _cpu_has("avx2")

    @property
    def int8_sum_bits(self) -> int:
        """The bits in which int8 kernels add two neighbouring products, or 0 for no int8."""
        if self.precision != "auto" or not self.uses_onednn:
            return 0
        return 32 if _cpu_has("avx512_vnni", "avx_vnni") else 16


def _cpu_has(*flags: str) -> bool:
    import torch

    # oneDNN obeys this cap whatever the chip can do.
    if os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() in ("AVX2", "AVX512_CORE"):
        flags = tuple(flag for flag in flags if flag == "avx2")
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(flag) for flag in flags)
