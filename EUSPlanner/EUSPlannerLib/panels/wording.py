"""A registration in words. An ambiguous or undetermined one says so first."""

from slicer.i18n import tr as _

from EUSPlannerLib.frames import SceneFrame
from EUSPlannerLib.outcome import Outcome
from pancreasnav.anatomy.vocabulary import kind_of, label_of
from pancreasnav.scene.widgets import Message


def give_verdict(message: Message, outcome: Outcome) -> None:
    fit = outcome.fit
    error = _("Expected error at the target: within {:.0f} mm, nine times in ten.").format(fit.p90_mm)
    if fit.undetermined:
        message.error(fit.notes)
    elif outcome.ambiguous:
        message.warning([_("Ambiguous. {}").format(error), *fit.notes])
    elif any(landmark.suspect for landmark in fit.landmarks):
        message.warning([error, *fit.notes])
    else:
        message.info([error, *fit.notes])


def caption(outcome: Outcome, candidate: int) -> tuple[str, str]:
    """The text for the views, and its look."""
    if outcome.fit.undetermined:
        return _("Undetermined: this pose is a guess. Click more structures"), "error"
    if candidate:
        return _("Rival. {}").format(candidate_title(outcome, candidate)), "warning"
    if outcome.ambiguous:
        text = _("Ambiguous: this pose is {:.0%} likely. Target within {:.0f} mm (P90)")
        return text.format(outcome.fit.probability, outcome.fit.p90_mm), "warning"
    return _("Target within {:.0f} mm (P90)").format(outcome.fit.p90_mm), "plain"


def candidate_title(outcome: Outcome, candidate: int) -> str:
    shown = outcome.candidates[candidate]
    title = _("Pose {} of {}: {:.0%} likely").format(
        candidate + 1, len(outcome.candidates), shown.probability
    )
    return title + (_(", moves the target {:.0f} mm").format(shown.distance_mm) if candidate else "")


def click_prompt(structure: str | None) -> str:
    if structure is None:
        return _("Pick a structure in the panel, then click it here")
    is_lumen = kind_of(structure) in ("vessel", "point")
    return (_("Click the middle of the {}") if is_lumen else _("Click the edge of the {}")).format(
        label_of(structure)
    )


def frame_title(frame: SceneFrame) -> str:
    traits = [_("simulated")] * (frame.facts.made_from is not None) + [_("tracked")] * frame.is_tracked
    return ", ".join([frame.name, *traits])
