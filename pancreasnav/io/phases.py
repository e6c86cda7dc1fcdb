"""Breathing order from the phases' names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pancreasnav.errors import InputError

_NUMBER = r"\d+(?:[.,]\d+)?"
_PERCENT = re.compile(rf"({_NUMBER})[\s_]*(?:%|pct|percent)", re.IGNORECASE)
_TAGGED = re.compile(rf"(?<![a-z])(?:phase|ph|t)[\s_-]*({_NUMBER})", re.IGNORECASE)
_DERIVED = re.compile(
    r"(ct|t)?(av[eg]|average[d]?|avgip|aveip|aip|mean|mip|minip|maxip|midp|midv|untag(ged)?)(ct)?"
)
_IN = {"in", "inh", "inhale", "inhalation", "insp", "inspiration", "eoi"}
_OUT = {"ex", "exh", "exhale", "exhalation", "exp", "expiration", "eoe"}
_REMEDY = "Name each by its place in the cycle, such as 0%, 10% … 90%."


@dataclass(frozen=True)
class PhaseOrder:
    """`indices` of the names in breathing order, the reference first, and their `fractions` of the cycle."""

    indices: tuple[int, ...]
    fractions: tuple[float, ...]
    notes: tuple[str, ...]


def order_phases(names: Sequence[str]) -> PhaseOrder:
    """Images derived from the whole cycle, and names that give no phase, are left out with a note."""
    words = [_words(name) for name in names]
    common = set.intersection(*words) if len(words) > 1 else set()
    usable = [index for index, own in enumerate(words) if not any(map(_DERIVED.fullmatch, own - common))]
    found = _fractions([names[index] for index in usable])
    placed = sorted((round(share, 6) % 1, usable[place]) for place, share in found.items())
    if not placed:
        raise InputError(f"No breathing phase is named among: {', '.join(names) or 'nothing'}. {_REMEDY}")
    fractions, indices = zip(*placed, strict=True)
    for place in np.flatnonzero(np.diff(fractions) == 0):
        first, second = names[indices[place]], names[indices[place + 1]]
        raise InputError(f"{first!r} and {second!r} are both the {fractions[place]:.0%} phase. Remove one.")
    notes = []
    if left_out := [name for index, name in enumerate(names) if index not in indices]:
        notes.append(f"Not breathing phases, so left out: {', '.join(left_out)}.")
    if fractions[0]:
        notes.append(f"There is no 0% phase, so the reference is the {fractions[0]:.0%} phase.")
    return PhaseOrder(indices, fractions, tuple(notes))


def look_like_phases(names: Sequence[str]) -> bool:
    """Whether several names are marked as phases, or differ in one number alone."""
    marked = [
        name for name in names if _PERCENT.search(name) or _TAGGED.search(name) or _words(name) & (_IN | _OUT)
    ]
    numbered = [re.sub(_NUMBER, "#", name) for name in names if re.search(_NUMBER, name)]
    return len(marked) > 1 or len(set(numbered)) == 1 < len(numbered)


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name)
    return set(re.findall(r"[^\W\d_]+", spaced.casefold()))


def _fractions(names: list[str]) -> dict[int, float]:
    """The place in the cycle of each name that gives one, by its index."""
    words = [_words(name) for name in names]
    inhaling = {
        index: bool(own & _IN) for index, own in enumerate(words) if bool(own & _IN) != bool(own & _OUT)
    }
    both_ways = len(set(inhaling.values())) == 2
    percentages = _matched(_PERCENT, names)
    numbers = percentages or _varying_numbers(names)
    if both_ways and not numbers:
        return {index: 0.0 if inhales else 0.5 for index, inhales in inhaling.items()}
    if max(percentages.values(), default=0) > 100:
        raise InputError(f"A phase cannot be at {max(percentages.values()):g}% of the cycle. {_REMEDY}")
    if both_ways and inhaling.keys() >= numbers.keys() and len(numbers) > 2:
        # Sorted by amplitude: 100% In is the end of inhalation, and 0% the end of exhalation.
        return {index: 0.5 + (depth if inhaling[index] else -depth) / 200 for index, depth in numbers.items()}
    if percentages or not numbers:
        return {index: number / 100 for index, number in numbers.items()}
    start, period = _scale(sorted(set(numbers.values())), names)
    return {index: (number - start) / period for index, number in numbers.items()}


def _matched(pattern: re.Pattern[str], names: list[str]) -> dict[int, float]:
    found = {index: pattern.findall(name) for index, name in enumerate(names)}
    return {index: float(texts[-1].replace(",", ".")) for index, texts in found.items() if texts}


def _varying_numbers(names: list[str]) -> dict[int, float]:
    """The number after "phase" or "T", or else the only number that differs between the names."""
    tagged = _matched(_TAGGED, names)
    if len(set(tagged.values())) > 1:
        return tagged
    found = {index: re.findall(_NUMBER, name) for index, name in enumerate(names)}
    rows = {
        index: [float(text.replace(",", ".")) for text in texts] for index, texts in found.items() if texts
    }
    if len(rows) == 1:
        return tagged or {index: row[-1] for index, row in rows.items()}
    alike = len({len(row) for row in rows.values()}) <= 1
    varying = [
        place for place, column in enumerate(zip(*rows.values(), strict=False)) if len(set(column)) > 1
    ]
    if not alike or len(varying) > 1:
        raise InputError(f"Which number is the phase is unclear in: {', '.join(names)}. {_REMEDY}")
    if not varying and any(_words(name) & (_IN | _OUT) for name in names):
        return {}
    return {index: row[varying[0] if varying else -1] for index, row in rows.items()}


def _scale(numbers: list[float], names: list[str]) -> tuple[float, float]:
    """The number of the cycle's start, and the cycle's length: bare numbers may count phases or be shares."""
    steps = np.diff(numbers)
    if numbers[-1] < 1:
        return 0.0, 1.0
    if len(steps) and (steps == 1).all():
        return numbers[0], len(numbers)
    if len(steps) and steps.min() == 1 and numbers[0] <= 1 and numbers[-1] <= 2 * len(numbers):
        return numbers[0], numbers[-1] - numbers[0] + 1
    if 10 <= numbers[-1] <= 100 and (steps >= 2).all():
        return 0.0, 100.0
    if not len(steps):
        return numbers[0], 1.0
    raise InputError(
        f"It is unclear whether these count phases or are percentages: {', '.join(names)}. {_REMEDY}"
    )
