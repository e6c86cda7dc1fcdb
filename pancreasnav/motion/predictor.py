"""Predicting a structure that cannot be seen on the day from those that can."""

from collections.abc import Sequence

import numpy as np

from pancreasnav.anatomy import Anatomy
from pancreasnav.anatomy.vocabulary import MERGED_INTO, label_of
from pancreasnav.errors import InputError
from pancreasnav.geometry import Surface
from pancreasnav.geometry.metrics import dice, surface_distances
from pancreasnav.geometry.rigid import fit_rigid, transform_points
from pancreasnav.motion.day import Day, read_day
from pancreasnav.motion.estimate import Estimate, breathing_patterns, estimate_target
from pancreasnav.motion.margins import envelope_of, gap_between, holds, swept
from pancreasnav.motion.model import Model
from pancreasnav.motion.other_methods import other_positions
from pancreasnav.motion.own_breathing import OwnBreathing, own_breathing
from pancreasnav.motion.planned import Planned
from pancreasnav.motion.prediction import Agreement, Clearance, Evidence, Prediction, Shift
from pancreasnav.motion.prediction_settings import PredictionSettings
from pancreasnav.motion.process import Pattern
from pancreasnav.motion.screening import in_words
from pancreasnav.motion.walls import thinned
from pancreasnav.parallel import Progress, no_progress

_ORGANS_AT_RISK = ("stomach", "duodenum")
_USELESS_MM = 50.0
_WIDE_MM = 10.0


def predict(
    planning: Anatomy,
    daily: Anatomy,
    model: Model | None = None,
    phases: Sequence[Anatomy] | None = None,
    target: str = "gtv",
    *,
    registration: np.ndarray | None = None,
    truth: Surface | None = None,
    settings: PredictionSettings | None = None,
    progress: Progress = no_progress,
) -> Prediction:
    """Where the planning `target` lies on the daily image.

    `phases` is the patient's own 4D-CT, in order. `registration` is the clinic's rigid match, from the
    daily image to the planning one. The result is compared with `truth`, or with the target's daily
    contour if there is one; neither is ever evidence.
    """
    predictor = Predictor(planning, model, phases, target)
    return predictor.predict(
        daily, registration=registration, truth=truth, settings=settings, progress=progress
    )


class Predictor:
    """`predict` for a whole course: the plan, the model and the 4D-CT are prepared on the first day only."""

    def __init__(
        self,
        planning: Anatomy,
        model: Model | None = None,
        phases: Sequence[Anatomy] | None = None,
        target: str = "gtv",
    ) -> None:
        self._planned, self._model, self._phases = Planned(planning, target), model, phases
        self._own: OwnBreathing | None = None

    def predict(
        self,
        daily: Anatomy,
        *,
        registration: np.ndarray | None = None,
        truth: Surface | None = None,
        settings: PredictionSettings | None = None,
        progress: Progress = no_progress,
    ) -> Prediction:
        settings = settings or PredictionSettings()
        progress("Aligning the contours", 0, 1)
        planned, model = self._planned, self._model
        day = read_day(planned, daily, settings.structures, registration)
        if self._own is None and self._phases is not None:
            self._own = own_breathing(planned, self._phases, progress)
        own = self._own
        progress("Fitting the motion", 0, 1)
        default = _estimate(planned, day, breathing_patterns(planned, model, own), settings)
        estimate = default
        if settings.method != "default":
            estimate = default.moved_to(other_positions(planned, day, model, settings))
        surface, pose = planned.moved(estimate.positions), fit_rigid(planned.nodes, estimate.positions)
        envelope = envelope_of(surface, estimate.errors, planned.normals @ pose[:3, :3].T)
        if truth is None and planned.target.name in daily:
            truth = daily[planned.target.name].surface
        centre_errors = estimate.errors.mean(axis=1)
        sources = {
            "the neighbours": True,
            "the cohort model": model is not None,
            "the own 4D-CT": own is not None,
        }
        prediction = Prediction(
            target=planned.target.name,
            method=settings.method,
            surface=surface,
            p90_mm=estimate.p90_mm,
            covariance=centre_errors.T @ centre_errors / len(centre_errors),
            envelope=envelope,
            itv=None if own is None else _itv(planned, estimate, own),
            pose=pose,
            shift=_shift(planned, day, surface),
            clearances=_clearances(planned, daily, day, estimate, surface, envelope),
            used=_evidence(day, default, planned.nodes),
            set_aside=day.faults | day.unused,
            sources=tuple(source for source, given in sources.items() if given),
            simulated_model=model is not None and model.simulated,
            cautions=(*day.cautions, *_cautions(planned, day, model, own, estimate)),
            agreement=None if truth is None else _agreement(surface, envelope, truth),
        )
        progress("Fitting the motion", 1, 1)
        return prediction


def _estimate(planned: Planned, day: Day, patterns: list[Pattern], settings: PredictionSettings) -> Estimate:
    skeleton = None
    if settings.setup_mm is not None:
        if day.registration is None:
            raise InputError(
                "A set-up error describes a registration. Give the registration too, or neither."
            )
        skeleton = day.registration, settings.setup_mm

    def fitted(day: Day) -> Estimate:
        # Contours that may be copies say nothing of how calm the day was.
        least_scale = 1.0 if day.suspect else 0.0
        return estimate_target(
            planned, day.walls, day.outlines, day.screened, patterns, skeleton, least_scale
        )

    estimate = fitted(day)
    if day.suspect and len(day.suspect) < len(day.pairs):
        estimate = estimate.widened(fitted(day.without(day.suspect)).positions[None])
    if estimate.p90_mm > _USELESS_MM:
        raise InputError(
            f"The daily contours ({', '.join(day.pairs)}) leave the {planned.target.label}'s place open by "
            f"{estimate.p90_mm:.0f} mm. Draw more of the organs round it, or on more slices."
        )
    return estimate


def _shift(planned: Planned, day: Day, surface: Surface) -> Shift | None:
    if day.registration is None:
        return None
    right, anterior, superior = (
        transform_points(day.registration, surface.centroid) - planned.target.surface.centroid
    )
    return Shift(float(-right), float(-anterior), float(superior))


def _itv(planned: Planned, estimate: Estimate, own: OwnBreathing) -> Surface:
    """The 4D-CT's path, passed through today's position at the point of the breath that today shows."""
    today = own.pattern(planned.target.name, planned.nodes) @ estimate.field.amplitudes(0)
    path = own.path - today
    nearest = int(np.linalg.norm(path.mean(axis=1), axis=1).argmin())
    path = np.insert(path, nearest, 0.0, axis=0) @ estimate.field.pose[:3, :3].T
    return swept([planned.moved(estimate.positions + way) for way in path])


def _clearances(
    planned: Planned, daily: Anatomy, day: Day, estimate: Estimate, surface: Surface, envelope: Surface
) -> tuple[Clearance, ...]:
    organs: dict[str, tuple[Surface, bool]] = {}
    for name in _ORGANS_AT_RISK:
        forms = [form for form in (name, *MERGED_INTO[name]) if form != planned.target.name]
        if planned.target.name in (name, *MERGED_INTO[name]):
            continue
        wrong = {part.name for pair in day.pairs.values() for part in pair.drawn} ^ set(daily)
        if drawn := next((form for form in forms if form in daily and form not in wrong), None):
            organs[drawn] = daily[drawn].surface, True
        elif known := next((form for form in forms if form in planned.anatomy), None):
            organs[known] = _carried(planned.anatomy[known].surface, known, estimate), False
    return tuple(
        Clearance(name, gap_between(surface, organ), gap_between(envelope, organ), drawn)
        for name, (organ, drawn) in organs.items()
    )


def _carried(surface: Surface, name: str, estimate: Estimate) -> Surface:
    points = thinned(surface.vertices, 200)
    return surface.transformed(
        fit_rigid(points, estimate.field.positions(estimate.field.places(name, points)))
    )


def _evidence(day: Day, estimate: Estimate, nodes: np.ndarray) -> tuple[Evidence, ...]:
    field = estimate.field
    target = (transform_points(np.linalg.inv(field.pose), estimate.positions) - nodes).mean(axis=0)
    moves = field.displacements(field.sites) - target
    rows = []
    for name in day.pairs:
        own = moves[field.sites.owners == name]
        moved = float(np.linalg.norm(own.mean(axis=0))) if len(own) else 0.0
        rows.append(Evidence(name, field.seen_shares[name], moved, day.screened.fits[name].misfit_mm))
    return tuple(rows)


def _cautions(
    planned: Planned, day: Day, model: Model | None, own: OwnBreathing | None, estimate: Estimate
) -> list[str]:
    name = label_of(planned.target.name)
    cautions = {
        "The model was built from simulated motion. Do not use it for a real patient.": (
            model is not None and model.simulated
        ),
        f"Set aside: {in_words(day.faults)}.": day.faults,
        f"These contours are the planning ones moved rigidly: {', '.join(day.suspect)}. If they were carried "
        "over by a registration and not drawn on the day, the prediction only repeats that registration.": day.suspect,
        f"The planning {name} is cut off, so its centre and volume are those of the part drawn.": (
            planned.target.truncated
        ),
        f"The {name} is not drawn anew on the phases, so its breathing and the ITV follow its neighbours'.": (
            own is not None and not own.target_was_drawn
        ),
        f"The error is large ({estimate.p90_mm:.0f} mm). More contours near the {name} would narrow it.": (
            estimate.p90_mm > _WIDE_MM
        ),
    }
    return [text for text, applies in cautions.items() if applies]


def _agreement(surface: Surface, envelope: Surface, truth: Surface) -> Agreement:
    distances = surface_distances(surface, truth)
    centre_mm = float(np.linalg.norm(surface.centroid - truth.centroid))
    return Agreement(
        distances.md_mm, distances.hd_mm, dice(surface, truth), centre_mm, holds(envelope, truth)
    )
