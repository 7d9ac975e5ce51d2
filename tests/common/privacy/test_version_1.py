import pytest

from common.data.features import FeatureEncoder
from common.privacy.budget import Budget
from common.privacy.version_1 import as_proved


@pytest.mark.parametrize(
    ("column", "delta", "reason"),
    [("year", 1e-5, None), ("average_rating", 1e-5, "average_rating"), ("year", 0.5, "delta")],
)
def test_a_local_claim_stands_unless_a_column_or_its_delta_undoes_it(column, delta, reason):
    budget = Budget(privacy="laplace", noise_multiplier=1, steps=1, delta=delta)
    encoder = FeatureEncoder(quantiles={column: [0.0, 1.0]})
    found = as_proved(budget.statement(releasable=True), encoder, users=60)
    assert found.releasable == (reason is None)
    assert (reason or "") in "".join(found.unreleasable_because)
