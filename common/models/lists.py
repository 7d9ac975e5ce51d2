"""`Packing`, for the cohort."""

from common.autodiff.lists import Packing

__all__ = ["Packing"]
