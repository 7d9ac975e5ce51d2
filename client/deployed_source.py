"""A deployed source's answer: one release for each request, charged once and then resent."""

import hashlib

from flwr.app import Context, Message

from client.hardware import uses_cuda
from client.ledger import Charge, Ledger, updating
from client.owner import owner_of
from client.policy import RefusalError
from common.config.transfer import DomainSettings
from common.messages import pack, unpack
from common.privacy.safe_noise import SafeNoise
from common.transfer.feature_set import FeatureSet
from common.transfer.release import release

EVERYONE = ["every user"]
"""A source pays as a whole: whether it can must not depend on who is in its data."""


def answer(message: Message, context: Context) -> Message:
    owner = owner_of(str(context.node_config["folder"]))
    if not owner.is_source:
        raise RefusalError("the server asked for features, and this node is not a source")
    policy, device = owner.policy(), "cuda" if uses_cuda(context) else "cpu"
    asked = unpack(message.content)[1]["settings"]
    settings = policy.vetted_release(DomainSettings.build(asked | {"device": device}))
    name = hashlib.sha256(settings.model_dump_json().encode()).hexdigest()[:32]
    stored, ledger = owner.ledger / f"{name}.features", Ledger.load(owner.ledger)
    if not stored.exists():
        epsilon = settings.epsilon if settings.privacy == "central" else None
        run = f"release {len(ledger.charges) + 1}"
        charge = Charge(run, settings.privacy, epsilon, settings.delta or 0, 1)
        ledger.charge(charge, EVERYONE, 0, policy)  # Only a trial: a kill during the work is free.
        features = release(owner.ratings, settings, noise=SafeNoise())
        with updating(owner.ledger) as ledger:
            ledger.charge(charge, EVERYONE, 0, policy)
        features.save(stored)
    return Message(pack(*FeatureSet.load(stored).parts()), reply_to=message)
