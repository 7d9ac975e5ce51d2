"""A ClientApp that says when, and on what, it was busy."""

import time

from flwr.app import Message
from flwr.clientapp import ClientApp

from client.app import identify
from client.hardware import compute_device
from common.messages import pack

app = ClientApp()
app.query()(identify)


@app.train()
def stay_busy(message, context):
    device, started = compute_device(context), time.time()
    time.sleep(1)
    header = {"device": device.type, "span": [started, time.time()]}
    return Message(pack({}, header), reply_to=message)
