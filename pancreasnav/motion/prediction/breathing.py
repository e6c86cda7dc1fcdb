"""All that is known of a patient's breathing, as one prior."""

from typing import NamedTuple

from pancreasnav.motion.prediction.patterns import PublishedPattern, SampledPattern
from pancreasnav.motion.prediction.process import Pattern

_ALONE_MM, _BESIDE_OTHERS_MM = 7.0, 3.2
_ANY_BREATH = 2.2  # over the cohort's typical one, since the planning image may lie anywhere in a deep one
_DIFFERENCES = 0.6  # a cohort's accidents would otherwise pass to the target
_BESIDE_OWN = 0.2


class Breathing(NamedTuple):
    """`patterns` are best first, and each later one is left only what those before it do not explain.

    `borrowed` is the typical breath of other people, if the patient's own is unknown.
    """

    patterns: list[Pattern]
    borrowed: Pattern | None

    @classmethod
    def of(cls, own: SampledPattern | None, cohort: SampledPattern | None) -> "Breathing":
        rest = PublishedPattern(_BESIDE_OTHERS_MM)
        if own is not None:
            return cls([own, rest] if cohort is None else [own, cohort.scaled(_BESIDE_OWN), rest], None)
        if cohort is None:
            return cls([PublishedPattern(_ALONE_MM)], PublishedPattern(_ALONE_MM))
        typical, differences = cohort.scaled(1.0, slice(1)), cohort.scaled(_DIFFERENCES, slice(1, None))
        return cls([typical.scaled(_ANY_BREATH), differences, rest], typical)
