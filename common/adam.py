"""One step of Adam on state that the caller keeps, and so can store."""

from torch import Tensor
from torch.optim.adam import adam  # the optimiser class takes seconds to import


def adam_step(
    weights: list[Tensor],
    gradients: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    steps: list[Tensor],
    *,
    rate: float,
    square_decay: float = 0.999,
    floor: float = 1e-8,
) -> None:
    """Update `weights`, Adam's two moments and its step counts in place."""
    adam(
        weights,
        gradients,
        means,
        squares,
        [],
        steps,
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=square_decay,
        lr=rate,
        weight_decay=0.0,
        eps=floor,
        maximize=False,
    )
