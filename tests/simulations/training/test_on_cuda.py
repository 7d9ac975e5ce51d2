import numpy as np
import pytest
import torch
from safetensors.numpy import load_file


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize(
    "options",
    [
        {"privacy": "none"},
        {"privacy": "central", "factors": 2},
        {"privacy": "laplace", "factors": 2},
        {"privacy": "response", "trains": "all"},
        {"preset": "paper", "pseudo_items": 3},
    ],
)
def test_a_run_on_cuda_scores_as_one_on_the_cpu(options, train_small):
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    runs = [train_small(**options, rounds=5, seed=0, gpus_per_node=gpus) for gpus in (0, 1)]
    assert torch.cuda.max_memory_allocated() > held
    assert runs[0].metrics["rmse"] == pytest.approx(runs[1].metrics["rmse"], abs=2e-3)
    if options == {"privacy": "none"}:
        first, second = (load_file(run.path / "release/model.safetensors") for run in runs)
        np.testing.assert_allclose(first["item_table"], second["item_table"], atol=1e-4)
