"""The local randomisers, by name."""

from common.errors import InputError
from common.plugins import is_plugin, load_plugin
from common.privacy.mechanisms.additive import Gaussian, Laplace
from common.privacy.mechanisms.base import Mechanism
from common.privacy.mechanisms.privunit import PrivUnit
from common.privacy.mechanisms.response import Response

MECHANISMS: dict[str, type[Mechanism]] = {
    "laplace": Laplace,
    "gaussian": Gaussian,
    "privunit": PrivUnit,
    "response": Response,
}


def local_mechanism(name: str) -> Mechanism:
    """Build the randomiser of a registered name or a plug-in."""
    if is_plugin(name):
        mechanism: Mechanism = load_plugin(name, Mechanism)()
        if mechanism.norm not in (1, 2):
            raise InputError(f"{name}: norm must be 1 or 2")
        return mechanism
    return MECHANISMS[name]()
