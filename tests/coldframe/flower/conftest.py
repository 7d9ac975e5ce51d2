from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from coldframe.flower import LocalGrid, client_app, strategy

ITEMS = pd.DataFrame({"item": [f"i{n}" for n in range(8)], "genre": ["a", "b"] * 4})
QUALITY = np.linspace(-1.5, 1.5, 8)
USERS = 10


def roster(node):
    return [f"u{node}-{n}" for n in range(USERS)]


def ratings(node):
    """Each user rates six items, by the item's quality alone."""
    items = np.random.default_rng(node).random((USERS, 8)).argsort()[:, :6].ravel()
    users, stars = np.repeat(roster(node), 6), np.rint(3 + QUALITY[items])
    return pd.DataFrame({"user": users, "item": ITEMS["item"].to_numpy()[items], "rating": stars})


def by_node(function):
    return lambda context: function(context.node_config["partition-id"])


class RecordingGrid(LocalGrid):
    """`tamper` may change or drop the reply to a training message."""

    def __init__(self, nodes, app):
        super().__init__(nodes, app=app)
        self.sent, self.replies, self.tamper = [], [], lambda reply: reply

    def send_and_receive(self, messages, *, timeout=None):
        self.sent += (messages := list(messages))
        replies = super().send_and_receive(messages)
        self.replies += replies
        return [reply for reply in map(self.tamper, replies) if reply is not None]

    def uploads(self):
        answered = (reply for reply in self.replies if not reply.has_error())
        return [reply for reply in answered if "upload" in reply.content["arrays"]]


@pytest.fixture
def app():
    """Builders of a small Flower app of synthetic users."""

    def grid(nodes=3, data=ratings, **options):
        given = {"roster": by_node(roster), "items": ITEMS, "scale": "1:5"} | options
        return RecordingGrid(nodes, client_app(by_node(data), **given))

    def planned(grid, **options):
        return strategy(grid, **{"items": ITEMS, "scale": "1:5"} | options)

    return SimpleNamespace(
        grid=grid, strategy=planned, ratings=ratings, roster=roster, items=ITEMS, quality=QUALITY
    )
