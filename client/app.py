"""The one ClientApp. Handlers import their work on use, since a query needs no torch."""

import traceback
from collections.abc import Callable

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from client.hardware import gpu_share, uses_cuda
from common.errors import InputError
from common.messages import BAD_INPUT, NODE_FAILED, pack


def _reply_with_cause(
    message: Message, context: Context, handler: Callable[[Message, Context], Message]
) -> Message:
    """Flower would bury the cause in Ray's traceback and lose its kind."""
    if context.run_config.get("engine") == "local":
        return handler(message, context)  # The exception itself reaches the caller's debugger.
    try:
        return handler(message, context)
    except InputError as error:
        return Message(Error(BAD_INPUT, str(error)), reply_to=message)
    except Exception as error:
        traceback.print_exc()
        return Message(Error(NODE_FAILED, f"{type(error).__name__}: {error}"), reply_to=message)


app = ClientApp(mods=[_reply_with_cause])


@app.query()
def identify(message: Message, context: Context) -> Message:
    header = {
        "partition": int(context.node_config["partition-id"]),
        "partitions": int(context.node_config["num-partitions"]),
        "gpu_share": gpu_share(context),
        "cuda": uses_cuda(context),
    }
    return Message(pack({}, header), reply_to=message)


@app.train()
def train(message: Message, context: Context) -> Message:
    from client.training import answer

    return answer(message, context)


@app.train("features")
def features(message: Message, context: Context) -> Message:
    from client.source import answer

    return answer(message, context)
