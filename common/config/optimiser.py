"""Settings of the server's optimiser, which the centralised references share."""

from typing import Literal

from pydantic import Field

from common.config.base import Settings


class OptimiserSettings(Settings):
    """How the server steps under trains=all, and when it stops."""

    optimiser: Literal["adam", "sgd"] = "adam"
    """How the server steps."""
    learning_rate: float = Field(0.01, gt=0)
    """Step size for the embedding tables: the paper's beta. Other weights take 0.3 of it."""
    l2: float = Field(60.0, ge=0)
    """Penalty on an embedding, against the squared error summed over all ratings."""
    averaging: bool = True
    """Release a running average of the weights."""
    patience: int = Field(5, ge=1)
    """With no guarantee and no set rounds, stop after this many validations with no gain."""
