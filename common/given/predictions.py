"""An outside model's predictions, checked against the test that they are for."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from common.arrays import Floats
from common.config.reading import ReadSettings
from common.data.cells import read_finite, read_id_column
from common.data.columns import PREDICTIONS, RATINGS, plain
from common.data.reader import Source, read_sheets
from common.data.sheet import Heading, Sheet
from common.data.tables import Ratings
from common.errors import InputError
from common.given.expected import Expected
from common.given.scale import check_predicted_scale

_NAMES = (
    "prediction predicted predictedrating pred est predictions preds ypred ypredicted yhat rhat "
    "estimate estimatedrating predrating ratingpred predictedscore predscore score rating"
)
_KIND = replace(PREDICTIONS, names=PREDICTIONS.names | {"prediction": _NAMES})
# Names that the true ratings go by as well.
_UNCLEAR = ("score", "rating")
_OTHER_COLUMNS = re.compile(
    "|".join(
        [*RATINGS.names["time"].split(), r"|unnamed\d+|column\d+|id|index|rank|scenario|title"]
    )
)


def given_predictions(source: Source, test: Ratings, options: ReadSettings) -> Floats:
    """Read and check the prediction for each rating of `test`, in the test's order."""
    assert test.values is not None
    sheet, *others = read_sheets(source, _KIND, options)
    if others:
        raise InputError(f"--predictions {source} holds several files: name one, as {sheet.name}")
    _require_one_candidate(sheet.heading)
    predictions = _joined(sheet, test, options)
    if np.array_equal(predictions, test.values):
        column = _column(sheet.heading)
        message = f"--predictions: column {column!r} holds exactly the test's own ratings"
        if plain(column) in _UNCLEAR:
            raise InputError(f"{message}: put the model's output in a column called prediction")
        warnings.warn(message, stacklevel=2)
    check_predicted_scale(predictions, test.values)
    return predictions


def _column(heading: Heading) -> str:
    return heading.names[heading.roles["prediction"]].strip()


def _require_one_candidate(heading: Heading) -> None:
    """Refuse a column that may hold the truth, if another column may hold the predictions."""
    column = _column(heading)
    others = [
        name.strip()
        for at, name in enumerate(heading.names)
        if at not in heading.roles.values() and not _OTHER_COLUMNS.fullmatch(plain(name))
    ]
    if plain(column) == "score":  # Beside the true ratings, a score is the model's.
        others = [name for name in others if plain(name) not in RATINGS.names["rating"].split()]
    if plain(column) in _UNCLEAR and others:
        raise InputError(
            f"--predictions: cannot tell whether {column!r} or {others[0]!r} holds the model's "
            "output: call that column prediction"
        )


def _joined(sheet: Sheet, test: Ratings, options: ReadSettings) -> Floats:
    """Join the sheet's predictions to the test's pairs, and refuse clashing or missing ones."""
    expected = Expected.of_test(test)
    users, items = (read_id_column(sheet, role) for role in ("user", "item"))
    values = read_finite(sheet, "prediction", options)
    frame = pd.DataFrame({"user": users, "item": items}, dtype=object)
    respelled = dict(zip(frame, expected.pairs(frame, "--predictions"), strict=True))
    given = pd.DataFrame(respelled, dtype="str").assign(prediction=values).drop_duplicates()
    if len(clashing := given[given.duplicated(["user", "item"])]):
        user, item, _ = clashing.iloc[0]
        raise InputError(f"--predictions has two values for user {user!r} and item {item!r}")
    pairs = {"user": test.user_ids[test.users], "item": test.item_ids[test.items]}
    joined = pd.DataFrame(pairs, dtype="str").merge(given, how="left", on=["user", "item"])
    if len(missing := joined[joined["prediction"].isna()]):
        order = expected.order(pd.unique(users), pd.unique(items), lambda: sheet.heading.written)
        order.check("--predictions")
        user, item, _ = missing.iloc[0]
        raise InputError(
            f"--predictions lacks {len(missing):,} of the test's pairs, such as user {user!r} and "
            f"item {item!r}; its first is user {users[0]!r} and item {items[0]!r}"
        )
    return joined["prediction"].to_numpy()
