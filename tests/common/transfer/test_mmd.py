import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.idt_textbook import textbook_mmd
from common.transfer.alignment import Alignment, source_weights, specific_dimensions
from common.transfer.mmd import mmd


def normal(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def textbook(target, source):
    target = target.double().clone().requires_grad_()
    value = textbook_mmd(target, source.double())
    return value.detach(), torch.autograd.grad(value, target)[0]


def test_value_and_gradient_equal_the_textbook_form_at_the_papers_size():
    target, source = 0.1 * normal(0, 1048, 64), 0.02 + 0.15 * normal(1, 1000, 64)
    value, gradient = mmd(target[None], source[None])
    expected, slope = textbook(target, source)
    assert value.item() == pytest.approx(expected.item(), rel=1e-5)
    assert (gradient[0] - slope).abs().max() < 1e-5 * slope.abs().max()


@given(st.integers(1, 200), st.integers(1, 200), st.integers(1, 5), st.sampled_from([1e-4, 1, 1e4]))
def test_any_size_and_scale(n, m, dim, scale):
    target, source = scale * normal(n, n, dim).double(), scale * (1 + normal(m, m, dim).double())
    expected, slope = textbook(target, source)
    torch.testing.assert_close(mmd(target[None], source[None], gradient=False)[0], expected)
    torch.testing.assert_close(mmd(target[None], source[None], value=False)[1][0], slope)


def test_two_points_by_hand():
    # The one squared distance is the mean one, so the kernels are exp(-1/4) ... exp(-4).
    value, _ = mmd(torch.tensor([[[0.0]]]), torch.tensor([[[3.0]]]))
    assert value.item() == pytest.approx(2 - 2 * np.exp(-(2.0 ** np.arange(-2, 3))).mean())


def test_blocks_average_to_the_exact_form():
    target, source = normal(0, 32, 3).double(), 1 + normal(1, 24, 3).double()
    generator, draws = torch.Generator().manual_seed(2), 1500
    values, gradients = 0, torch.zeros_like(target)
    for _ in range(draws):
        order, others = (torch.randperm(size, generator=generator) for size in (32, 24))
        value, gradient = mmd(target[order].view(8, 4, 3), source[others].view(8, 3, 3))
        values += value / draws
        gradients[order] += gradient.flatten(0, 1) / draws
    expected, slope = textbook(target, source)
    assert values.item() == pytest.approx(expected.item(), rel=0.02)
    assert (gradients - slope).norm() < 0.05 * slope.norm()


def test_identical_vectors_stay_finite():
    value, gradient = mmd(torch.ones(1, 5, 3), torch.ones(1, 4, 3))
    assert value.item() == pytest.approx(0, abs=1e-6)
    assert not gradient.any()


def test_the_mask_finds_planted_dimensions():
    target, source = normal(0, 400, 32), normal(1, 400, 32)
    source[:, 5] += 0.8
    source[:, 20] *= 2.5
    assert specific_dimensions(target, source, 2) == [5, 20]


def test_source_weights_follow_equation_10():
    assert source_weights(torch.tensor([0.3])).tolist() == [1.0]
    weights = source_weights(torch.tensor([1.0, 1.0, 2.0]))
    assert weights.tolist() == pytest.approx([3 / 8, 3 / 8, 1 / 4])
    assert source_weights(torch.zeros(2)).tolist() == [0.5, 0.5]


def test_the_penalty_is_the_weighted_sum_of_masked_losses():
    features = normal(0, 40, 4)
    # A source of one vector gives the same sample whatever is drawn.
    sources, kept = [normal(1, 1, 4), 3 + normal(2, 1, 4)], 1 - torch.eye(4)[:2]
    gradient = Alignment(sources, kept, 0.5, samples=262, block=40)(features, torch.Generator())
    (near, pull), (far, push) = (
        textbook(features * mask, source.expand(10, 4) * mask)
        for source, mask in zip(sources, kept, strict=True)
    )
    expected = 0.5 * (far * pull + near * push) / (near + far)
    torch.testing.assert_close(gradient, expected.float())
