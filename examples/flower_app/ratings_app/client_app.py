"""A node: it loads its own users' ratings, and lets each user spend at most epsilon 8."""

from flwr.app import Context
from flwr.clientapp.mod import message_size_mod

from coldframe.flower import client_app
from ratings_app import data


def site(context: Context) -> int:
    return int(context.node_config["partition-id"])


app = client_app(
    lambda context: data.ratings(site(context)),
    roster=lambda context: data.accounts(site(context)),
    items=data.catalogue(),
    scale=data.SCALE,
    epsilon=8,
    mods=[message_size_mod],
)
