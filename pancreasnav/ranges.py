"""Refusing settings that are out of range."""

from collections.abc import Mapping
from numbers import Integral, Real

from pancreasnav.errors import InputError


def check_ranges(settings: object, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Each named attribute must lie in its range, and be whole if the range's ends are `int`."""
    for name, (low, high) in ranges.items():
        value, whole = getattr(settings, name), isinstance(low, int)
        if not isinstance(value, Integral if whole else Real) or not low <= float(value) <= high:
            kind = "a whole number " if whole else ""
            raise InputError(f"The setting {name} must be {kind}from {low:g} to {high:g}, not {value!r}.")


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
