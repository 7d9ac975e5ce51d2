import pytest
import torch
from flwr.app import Context, RecordDict

from client.hardware import compute_device


def context(**run_config):
    return Context(1, 2, {}, RecordDict(), run_config)


@pytest.mark.parametrize(
    ("share", "present", "device"),
    [("", True, "cpu"), (0.0, True, "cpu"), (0.25, True, "cuda"), (0.25, False, "cpu")],
)
def test_cuda_is_used_only_when_asked_for_and_present(monkeypatch, share, present, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: present)
    assert compute_device(context(gpus_per_node=share)).type == device


def test_threads_change_only_when_the_run_sets_them():
    before = torch.get_num_threads()
    try:
        compute_device(context(cpus_per_node=""))
        assert torch.get_num_threads() == before
        compute_device(context(cpus_per_node=before + 1))
        assert torch.get_num_threads() == before + 1
    finally:
        torch.set_num_threads(before)
