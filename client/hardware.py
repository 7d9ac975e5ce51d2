"""What a node computes on."""

import sys
from typing import TYPE_CHECKING

import numpy as np
from flwr.app import Context

if TYPE_CHECKING:
    import torch


def gpu_share(context: Context) -> float:
    """Return the share of a GPU that Ray gave this actor or, outside Ray, that the run asks for."""
    ray = sys.modules.get("ray")
    if ray and ray.is_initialized() and ray.get_runtime_context().get_actor_id():
        return float(ray.get_runtime_context().get_assigned_resources().get("GPU", 0))
    return float(context.run_config.get("gpus_per_node") or 0)


def uses_cuda(context: Context) -> bool:
    """Tell whether the node has a share of a GPU that really exists."""
    if not gpu_share(context):
        return False
    import torch

    # Ray schedules on the GPUs it was told of, whether or not they exist.
    return torch.cuda.is_available()


def compute_device(context: Context) -> "torch.device":
    """Return the node's device, and hold torch to `cpus_per_node` threads if the run sets it."""
    import torch

    threads = int(context.run_config.get("cpus_per_node") or 0)
    if threads and threads != torch.get_num_threads():
        torch.set_num_threads(threads)
    # Once it has freed a block this large, glibc stops handing back the memory of every batch.
    np.empty(31 * 2**20, dtype=np.uint8)
    return torch.device("cuda" if uses_cuda(context) else "cpu")
