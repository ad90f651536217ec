"""Checks of the plain numbers that callers pass."""

import math
import numbers
import operator

from .errors import ArgumentError


def check_integer(what: str, value: int, least: int, most: int) -> int:
    """`value` as an int, which must be from `least` to `most`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise ArgumentError(f"{what} must be an integer from {least} to {most}, not {value!r}")
    return operator.index(value)


def check_amount(what: str, value: object, limit: float = math.inf) -> float:
    """`value` as a float, which must be from 0 to below `limit`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ArgumentError(f"{what} must be a number, not {value!r}")
    if not 0 <= float(value) < limit:
        bound = "finite and not negative" if limit == math.inf else f"from 0 to below {limit}"
        raise ArgumentError(f"{what} must be {bound}, but is {value!r}")
    return float(value)
