import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmarks.idt_textbook import textbook_mmd
from common.config.transfer import DomainSettings
from common.data.demo_domains import demo_domain
from common.models.bprmf import BPRMF
from common.models.lightgcn import Graph, LightGCN
from common.ranking import SeenItems
from common.transfer import bpr
from common.transfer.alignment import Alignment
from common.transfer.domain import DomainLearner, Split, histories_of
from common.transfer.mmd import mmd

USERS, ITEMS = np.array([0, 0, 1, 1, 1, 2]), np.array([0, 1, 1, 2, 3, 0])
HISTORIES = SeenItems(USERS, ITEMS, (3, 5))  # nobody has item 4
BATCH = torch.tensor(np.stack([USERS, ITEMS + 3, [7, 5, 3, 7, 7, 4]]))


def dense_adjacency():
    matrix = torch.zeros(8, 8)
    matrix[USERS, ITEMS + 3] = matrix[ITEMS + 3, USERS] = 1
    scale = matrix.sum(1).clamp_min(1).rsqrt()
    return scale[:, None] * matrix * scale


def make_model(layers):
    generator = np.random.default_rng(0)
    if not layers:
        return BPRMF(8, 4, generator)
    return LightGCN(Graph(8, USERS, ITEMS + 3), 4, generator, layers, low_order_weight=0.3)


@pytest.mark.parametrize("layers", [0, 1, 3])
def test_the_joint_gradient_equals_autograd_on_the_papers_equations(layers):
    model, source = make_model(layers), 0.02 * torch.arange(20.0).view(5, 4).sin()
    table = model.table.detach().clone().requires_grad_()
    final = sum(dense_adjacency().matrix_power(hop) for hop in range(layers + 1)) @ table
    user, item, negative = (final / (layers + 1))[BATCH]
    features = user * item + (0.3 * table[BATCH[0]] * table[BATCH[1]] if layers else 0)
    loss = -functional.logsigmoid((user * (item - negative)).sum(1)).mean()
    loss += 0.1 / 2 * table[BATCH].square().sum() / 6 + 0.5 * textbook_mmd(features, source)

    def penalty(given, draws):
        return 0.5 * mmd(given[None], source[None])[1][0]

    for _ in range(2):  # the second pass reuses the first one's buffer
        bpr.BPRLoss(model, HISTORIES, 0.1, 6, penalty).backward(BATCH, None)
    torch.testing.assert_close(model.table.grad, torch.autograd.grad(loss, table)[0])


def test_chunks_do_not_change_the_gradient(monkeypatch):
    gradients = []
    for chunk in (100, 4):
        monkeypatch.setattr(bpr, "_CPU_CHUNK", chunk)
        model = make_model(2)
        bpr.BPRLoss(model, HISTORIES, 0.1, 6, lambda x, _: x / len(x)).backward(BATCH, None)
        gradients.append(model.table.grad)
    torch.testing.assert_close(*gradients)


def test_propagation_works_under_autograd():
    table = torch.randn(8, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(make_model(2).propagate, table)


def test_a_score_gap_of_minus_200_has_the_limiting_gradient():
    model = BPRMF(3, 1, np.random.default_rng(0))
    model.table.data = torch.tensor([[10.0], [-10.0], [10.0]])
    bpr.BPRLoss(model, HISTORIES, 0.0, 1).backward(torch.tensor([[0], [1], [2]]), None)
    assert model.table.grad.flatten().tolist() == [20, -10, 10]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("model", ["bprmf", "lightgcn"])
def test_cuda_matches_the_cpu_and_steps_without_a_host_sync(model):
    split = Split.draw(histories_of(demo_domain("demo-target").ratings), 0)
    settings = (DomainSettings(model=model, device=device) for device in ("cpu", "cuda"))
    on_cpu, on_gpu = (DomainLearner(split, one, 0) for one in settings)
    for learner in (on_cpu, on_gpu):
        next(learner.loss(0.01)(np.random.default_rng(0)))
    torch.testing.assert_close(on_gpu.model.table.grad.cpu(), on_cpu.model.table.grad)

    sources = list(torch.randn(2, 500, 64, device="cuda"))
    alignment = Alignment(sources, torch.ones(2, 64, device="cuda"), 0.5, 1000, 64)
    steps = on_gpu.loss(0.01, alignment)(np.random.default_rng(0))
    next(steps)  # copies the epoch's triples
    torch.cuda.set_sync_debug_mode("error")
    try:
        list(steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_transfer_step_never_reads_a_value_on_the_host():
    # Meta tensors have no values, so whatever would wait for a GPU raises on them.
    model = make_model(2).to("meta")
    sources = list(torch.empty(2, 50, 4, device="meta"))
    alignment = Alignment(sources, torch.ones(2, 4, device="meta"), 0.5, 1000, 3)
    bpr.BPRLoss(model, HISTORIES, 0.1, 6, alignment).backward(BATCH.to("meta"), None)
    assert model.table.grad.is_meta
