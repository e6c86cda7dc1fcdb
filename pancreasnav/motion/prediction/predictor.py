"""Predicting a structure that cannot be seen on the day from those that can."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pancreasnav.anatomy import Anatomy
from pancreasnav.errors import InputError
from pancreasnav.geometry import Surface
from pancreasnav.geometry.rigid import fit_rigid
from pancreasnav.motion.evidence.day import Day, read_day
from pancreasnav.motion.evidence.planned import Planned
from pancreasnav.motion.evidence.tissue import FROM_BONE_MM, tissue_of
from pancreasnav.motion.model import Model
from pancreasnav.motion.prediction.breathing import Breathing
from pancreasnav.motion.prediction.clearances import clearances_of
from pancreasnav.motion.prediction.cohort_breathing import CohortBreathing
from pancreasnav.motion.prediction.estimate import Estimate, estimate_target
from pancreasnav.motion.prediction.findings import agreement_of, cautions_of, evidence_of, itv_of, shift_of
from pancreasnav.motion.prediction.margins import envelope_of
from pancreasnav.motion.prediction.other_methods import other_positions
from pancreasnav.motion.prediction.own_breathing import OwnBreathing, own_breathing
from pancreasnav.motion.prediction.patterns import SampledPattern
from pancreasnav.motion.prediction.result import Prediction
from pancreasnav.motion.prediction.settings import PredictionSettings
from pancreasnav.parallel import Progress, no_progress, one_blas_thread

_USELESS_MM = 25.0  # beyond this the fit may as well have matched the wrong part of an organ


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
        self._cohort: SampledPattern | None = None

    @one_blas_thread()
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
        self._prepare(progress)
        own = self._own
        breathing = Breathing.of(None if own is None else own.pattern, self._cohort)
        progress("Fitting the motion", 0, 1)
        default = _estimate(planned, day, breathing, settings)
        estimate = default
        if settings.method != "default":
            estimate = default.moved_to(other_positions(planned, day, model, settings))
        surface, pose = planned.moved(estimate.positions), fit_rigid(planned.nodes, estimate.positions)
        envelope = envelope_of(surface, estimate, planned)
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
            itv=None if own is None else itv_of(planned, estimate, own),
            pose=pose,
            shift=shift_of(planned, day, surface),
            clearances=clearances_of(planned, daily, day, estimate, surface, envelope),
            used=evidence_of(day, default, planned.nodes),
            set_aside=day.faults | day.unused,
            sources=tuple(source for source, given in sources.items() if given),
            simulated_model=model is not None and model.simulated,
            cautions=cautions_of(planned, day, model, own, estimate, settings.setup_mm),
            agreement=None if truth is None else agreement_of(surface, envelope, truth),
        )
        progress("Fitting the motion", 1, 1)
        return prediction

    def _prepare(self, progress: Progress) -> None:
        planning, model = self._planned.anatomy, self._model
        if self._cohort is None and model is not None:
            surfaces = {name: planning[name].surface for name in model.structures if name in planning}
            self._cohort = CohortBreathing(model, surfaces, self._planned.target.name).laid_over(surfaces)
        if self._own is None and self._phases is not None:
            self._own = own_breathing(self._planned, self._phases, progress)


def _estimate(planned: Planned, day: Day, breathing: Breathing, settings: PredictionSettings) -> Estimate:
    skeleton = None
    if settings.setup_mm is not None:
        if day.registration is None:
            raise InputError(
                "A set-up error describes a registration. Give the registration too, or neither."
            )
        skeleton = day.registration, settings.setup_mm

    def fitted(day: Day, least_scale: float = 0.0) -> Estimate:
        return estimate_target(
            planned, day.walls, day.outlines, day.screened, breathing, skeleton, least_scale
        )

    estimate = fitted(day)
    if day.suspect:
        # Copies hide any deformation, so the day is a typical one unless the drawn contours show it calmer.
        drawn = [name for name in day.pairs if name not in day.suspect and tissue_of(name).breathes]
        typical = fitted(day, least_scale=1.0)
        other = fitted(day.without(day.suspect)) if drawn and not day.blind else typical
        calmer = min(typical, other, key=lambda one: one.p90_mm)
        estimate = replace(estimate, covariance=calmer.covariance).widened(other.positions[None])
    if day.blind:
        estimate = estimate.loosened(FROM_BONE_MM * tissue_of(planned.target.name).mobility)
    remedy = "Draw more of the organs round it, or on more slices."
    if day.strays_from_bone(planned.target.centroid, settings.setup_mm):
        remedy = "They lie far from the match on bone: check it, or leave out the set-up error."
        # A wrong match would pass for a deep breath, which the target follows only in part.
        unmatched = _estimate(planned, day, breathing, replace(settings, setup_mm=None))
        estimate = replace(estimate, covariance=unmatched.covariance).widened(unmatched.positions[None])
    if estimate.p90_mm > _USELESS_MM + 2 * tissue_of(planned.target.name).wander_mm:
        raise InputError(
            f"The daily contours ({', '.join(day.pairs)}) leave the {planned.target.label}'s place open by "
            f"{estimate.p90_mm:.0f} mm. {remedy}"
        )
    return estimate
