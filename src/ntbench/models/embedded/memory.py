"""How much memory a model may use, on the machine or in its container."""

import math
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

import torch
from safetensors import safe_open

from ntbench.models.embedded.hub import ModelFiles, weight_files
from ntbench.records.errors import InputError

GIB = 2**30
# For Python, the libraries and one forward pass.
WORKING_MEMORY = GIB
OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def container_limit() -> float:
    """The lowest memory limit, in bytes, of this process's cgroup and of those above it. Infinite if there is none."""
    limits = [math.inf]
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.is_file() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        # Only version 1 names controllers.
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        group = PurePosixPath(name.lstrip("/"))
        # A container may see its own group at the root, and the host's name for it here.
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):
                limits.append(int((CGROUPS / controllers / folder / file).read_text()))
    return min(limits)


def check_weights_fit(name: str, files: ModelFiles, dtype: torch.dtype) -> None:
    """Raise `InputError` if the container cannot hold the weights: Linux would kill the process without a message."""
    size = 0
    for file in weight_files(files.folder):
        with safe_open(files.folder / file, "pt") as weights:
            size += sum(math.prod(weights.get_slice(key).get_shape()) for key in weights.keys()) * dtype.itemsize  # noqa: SIM118
    if size > (limit := container_limit()):
        raise InputError(
            f"{name} needs {size / GIB:.1f} GiB for its weights in {str(dtype).removeprefix('torch.')}, and this "
            f"container's memory limit is {limit / GIB:.1f} GiB. Raise the limit, or use a smaller model."
        )


def cache_budget(device: torch.device, weights: int) -> int:
    """The bytes that keys and values may take beside `weights` bytes of weights, leaving room for a second model."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] // 2
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 16 * GIB
    memory = int(min(machine, container_limit()))
    return min(memory // 4, max(0, memory - weights - WORKING_MEMORY) // 2, 8 * GIB)
