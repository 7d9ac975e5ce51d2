"""The local randomisers, by name."""

from common.errors import InputError
from common.plugins import is_plugin, load_plugin
from common.privacy.mechanisms.additive import Gaussian, Laplace
from common.privacy.mechanisms.base import Mechanism
from common.privacy.mechanisms.privunit import PrivUnit
from common.privacy.mechanisms.response import Response

LOCAL: dict[str, type[Mechanism]] = {
    "laplace": Laplace,
    "gaussian": Gaussian,
    "privunit": PrivUnit,
    "response": Response,
}
_OTHERS = ("central", "paper", "none")


def local_mechanism(name: str) -> Mechanism | None:
    """The randomiser that runs on a device, or None for central, paper and none."""
    if name in _OTHERS:
        return None
    if is_plugin(name):
        mechanism: Mechanism = load_plugin(name, Mechanism)()
        if mechanism.norm not in (1, 2):
            raise InputError(f"{name}: norm must be 1 or 2")
        return mechanism
    if name not in LOCAL:
        names = ", ".join([*LOCAL, *_OTHERS])
        raise InputError(f"option privacy={name!r}: expected {names}, or a .py file")
    return LOCAL[name]()
