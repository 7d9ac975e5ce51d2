"""One step of Adam on state that the caller keeps, and so can store."""

from torch import Tensor
from torch.optim.adam import adam  # the optimiser class takes seconds to import


def adam_step(
    weights: list[Tensor],
    gradients: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    steps: list[Tensor],
    *,
    rate: float,
    beta2: float = 0.999,
    eps: float = 1e-8,
) -> None:
    """Update `weights`, Adam's two moments and its step counts in place."""
    adam(
        weights,
        gradients,
        exp_avgs,
        exp_avg_sqs,
        [],
        steps,
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=beta2,
        lr=rate,
        weight_decay=0.0,
        eps=eps,
        maximize=False,
    )
