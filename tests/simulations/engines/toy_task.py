"""A task that Ray's processes import by name. job.json says what to do."""

import json
import os
import time

from flwr.app import Message

from common.errors import InputError
from common.messages import pack, unpack
from server.nodes import exchange, identify_nodes


def serve(grid, folder, progress):
    job = json.loads((folder / "job.json").read_text())
    if job == "refuse":
        raise InputError("line 3 of ratings.csv is odd")
    nodes = identify_nodes(grid)
    progress(1, 2, "nodes found")
    if job == "fail":
        raise ZeroDivisionError("the toy broke")
    if job == "hang":
        time.sleep(600)
    for _ in range(2):  # In the first pass the actors are still importing torch.
        replies = list(exchange(grid, [Message(pack({}, {}), node.id, "train") for node in nodes]))
    seen = {
        "nodes": [vars(node) for node in nodes],
        "replies": [unpack(reply.content)[1] for reply in replies],
        "environment": dict(os.environ),
    }
    (folder / "seen.json").write_text(json.dumps(seen))
    progress(2, 2, "done")
