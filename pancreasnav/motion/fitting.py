"""One patient's phases, fitted with the templates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from pancreasnav import shape
from pancreasnav.anatomy import Anatomy, Patient
from pancreasnav.errors import InputError
from pancreasnav.geometry.surface import Surface
from pancreasnav.motion.fit_quality import judge
from pancreasnav.motion.model import FitQuality, PatientMotion
from pancreasnav.shape.checking import checked


@dataclass(frozen=True)
class Problem:
    """`cause` is shown to the user and may name files. `consequence` goes into the model and names none."""

    cause: str
    consequence: str


@dataclass(eq=False)
class Fitted:
    """`motion` is None if too little of the patient could be used."""

    motion: PatientMotion | None = None
    problems: list[Problem] = field(default_factory=list)
    simulated: bool = False


def surfaces_of(anatomy: Anatomy, names: Iterable[str]) -> dict[str, Surface]:
    """Those that are present. Several rivals for one name are refused, not taken for its absence."""
    present = [name for name in names if name in anatomy or name in anatomy.questions]
    return {name: checked(anatomy[name].surface, anatomy[name].label) for name in present}


def fit_patient(patient: Patient, number: int, templates: Mapping[str, Surface], method: str) -> Fitted:
    """Every later phase starts from the first one's fit, so that errors do not add up round the cycle."""
    result, frame = Fitted(), None
    fits: dict[str, list[tuple[Surface, FitQuality]]] = {name: [] for name in templates}
    fractions: list[float] = []
    first_targets: dict[str, Surface] = {}
    for phase in patient.phases:
        try:
            anatomy = phase.load()
            frame = _same_frame(frame, anatomy)
            targets = surfaces_of(anatomy, templates)
            if not targets:
                raise InputError(f"It has none of the model's structures, only {', '.join(anatomy)}.")
        except InputError as error:
            lost = f"Patient {number}'s {phase.fraction:.0%} phase" if fractions else f"Patient {number}"
            result.problems.append(Problem(f"{patient.name}, {phase.name}: {error}", f"{lost} is left out."))
            if fractions:
                continue
            return result
        fractions.append(phase.fraction)
        result.simulated |= anatomy.simulated
        for name, target in targets.items():
            first = (fits[name][0][0], first_targets[name]) if fits[name] else None
            first_targets.setdefault(name, target)
            fit = shape.match(
                first[0] if first else templates[name], target, method, same_organ=first is not None
            )
            fits[name].append((fit, judge(number, phase.fraction, name, (fit, target), first)))

    whole = {name: pairs for name, pairs in fits.items() if len(pairs) == len(fractions)}
    for name in (name for name, pairs in fits.items() if pairs and name not in whole):
        drawn = {row.fraction for _, row in fits[name]}
        lacking = [phase.name for phase in patient.phases if phase.fraction in set(fractions) - drawn]
        cause = f"{patient.name}: {name} is missing from {', '.join(lacking)}. Contour it in every phase."
        result.problems.append(Problem(cause, f"Patient {number}'s {name} is left out."))
    if len(fractions) < 2 or not whole:
        cause = f"{patient.name}: no structure can be followed through two or more phases. Add phases."
        result.problems.append(Problem(cause, f"Patient {number} is left out."))
    else:
        result.motion = _collected(number, fractions, whole)
    return result


def _same_frame(frame: str | None, anatomy: Anatomy) -> str | None:
    if frame and anatomy.frame_of_reference and frame != anatomy.frame_of_reference:
        raise InputError("It is in another frame of reference than the first phase. Give phases of one scan.")
    return frame or anatomy.frame_of_reference


def _collected(
    number: int, fractions: list[float], fits: Mapping[str, list[tuple[Surface, FitQuality]]]
) -> PatientMotion:
    return PatientMotion(
        number,
        np.array(fractions),
        {name: np.array([fit.vertices for fit, _ in pairs], np.float32) for name, pairs in fits.items()},
        {name: np.any([fit.cut for fit, _ in pairs], axis=0) for name, pairs in fits.items()},
        tuple(pairs[phase][1] for phase in range(len(fractions)) for pairs in fits.values()),
    )
