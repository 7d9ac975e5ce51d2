"""From a method's name to its model."""

from common.config.model import ModelSettings
from common.errors import InputError
from common.models.base import Recommender
from common.models.metafrs import MetaFRS
from common.models.references import REFERENCES

METHODS: dict[str, type[Recommender]] = {"metafrs": MetaFRS, **REFERENCES}


def build_model(settings: ModelSettings) -> Recommender:
    if settings.method not in METHODS:
        raise InputError(f"option method={settings.method!r}: expected {', '.join(METHODS)}")
    return METHODS[settings.method](settings)
