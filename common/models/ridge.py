"""The exact inner loop: each user's output layer as a ridge regression on their ratings."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from common.models.base import BIAS, HeldOut


def dot(rows: Tensor, vectors: Tensor) -> Tensor:
    """[B, L, C] with [B, C] to [B, L]."""
    if rows.requires_grad and rows.stride(2) == 1:  # This way round, the gradient lies as rows do.
        return torch.bmm(rows, vectors.unsqueeze(2)).squeeze(2)
    return torch.bmm(vectors.unsqueeze(1), rows.mT).squeeze(1)


def ridge(rows: Tensor, ratings: Tensor, prior: Tensor, penalty: Tensor) -> tuple[Tensor, Tensor]:
    """Minimise |ratings - rows head|^2 + sum(penalty (head - prior)^2) for each user.

    Takes [B, S, C], [B, S], [B, C] and [B, C]. Returns the heads, and the residuals as constants.
    """
    head, residuals = _Ridge.apply(rows, ratings, prior, penalty)  # type: ignore[no-untyped-call]
    return head, residuals


def hold_out_each(
    rows: Tensor, ratings: Tensor, prior: Tensor, penalty: Tensor, columns: int
) -> HeldOut:
    """What `ridge` predicts for each rating when fitted to the others (Sherman-Morrison)."""
    influence = rows @ torch.cholesky_inverse(_factor(rows, penalty))
    head = prior + dot(influence.mT, ratings - dot(rows, prior))
    errors = (dot(rows, head) - ratings) / (1 - torch.linalg.vecdot(influence, rows))
    wanted = slice(BIAS, BIAS + columns)
    return HeldOut(errors, head[:, None, wanted] + influence[..., wanted] * errors[..., None])


def _factor(rows: Tensor, penalty: Tensor) -> Tensor:
    gram = torch.bmm(rows.mT, rows)
    gram.diagonal(dim1=1, dim2=2).add_(penalty)
    # The plain form raises, which would let one user's data stop everyone's round.
    factor: Tensor = torch.linalg.cholesky_ex(gram).L
    return factor


def _solve(factor: Tensor, vectors: Tensor) -> Tensor:
    halfway = torch.linalg.solve_triangular(factor, vectors.unsqueeze(2), upper=False)
    solved: Tensor = torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
    return solved.squeeze(2)


class _Ridge(torch.autograd.Function):
    """Differentiates the optimum implicitly, which needs no gradient of the Gram matrix."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, ratings: Tensor, prior: Tensor, penalty: Tensor
    ) -> tuple[Tensor, Tensor]:
        rows = rows.detach()
        factor = _factor(rows, penalty)
        head = _solve(factor, torch.addcmul(dot(rows.mT, ratings), penalty, prior))
        residuals = ratings - dot(rows, head)
        ctx.save_for_backward(rows, prior, penalty, factor, head, residuals)
        ctx.mark_non_differentiable(residuals)
        return head, residuals

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_head: Tensor, _: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        rows, prior, penalty, factor, head, residuals = ctx.saved_tensors
        pulled = _solve(factor, to_head)
        left = torch.stack([residuals, dot(rows, pulled)], dim=1)
        to_rows = torch.bmm(left.mT, torch.stack([pulled, -head], dim=1))
        return to_rows, None, penalty * pulled, pulled * (prior - head)
