"""Withdrawing what statements of format version 1 claimed and could not prove."""

import pandas as pd

from common.data.derived import looks_derived
from common.data.features import FeatureEncoder
from common.privacy.statement import NO_ROSTER, Statement
from common.privacy.trust.central import Central


def encoded_columns(encoder: FeatureEncoder) -> dict[str, bool]:
    """Each item column that an encoder holds, and whether it is named like a figure of ratings."""
    tags: dict[str, list[str]] = {}
    for name in (*encoder.tag_shares, *encoder.quantiles):
        column, _, tag = name.partition("=")
        tags.setdefault(column, []).append(tag)
    return {name: looks_derived(name, pd.Series(values)) for name, values in tags.items()}


def derived_columns(encoder: FeatureEncoder) -> list[str]:
    """A reason against release for each such column, which only version 1 of the reader let in."""
    columns = encoded_columns(encoder)
    return [
        f"its item column {name} seems to come from the ratings"
        for name in columns
        if columns[name]
    ]


def as_proved(statement: Statement, encoder: FeatureEncoder, users: int = 0) -> Statement:
    """Mark a statement of version 1 as not releasable where its epsilon may not hold.

    A simulation of that version read its roster off the ratings. `users` is their number, if known.
    """
    because = derived_columns(encoder)
    if statement.trusted == Central.assumptions.trusted:  # A deployment's reads otherwise.
        because.append(NO_ROSTER)
    if (statement.delta or 0) * users >= 1:
        because.append("its delta is not below one over its number of users")
    if not (because and statement.releasable):
        return statement
    return statement.model_copy(update={"releasable": False, "unreleasable_because": (*because,)})
