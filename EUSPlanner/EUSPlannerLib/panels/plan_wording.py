"""A plan in words."""

from html import escape

import numpy as np
from slicer.i18n import tr as _

from EUSPlannerLib.stored_plan import Choice, views_of
from pancreasnav.eus import Plan, View

_LIST = '<ul style="margin: 4px 0 0 14px; -qt-list-indent: 0">{}</ul>'


def staleness(changes: list[str]) -> str:
    if "segmentation" in changes:
        return _("It was made for another segmentation, or this one has changed or moved. Plan again.")
    if "target" in changes:
        return _("It was made for another target. Plan again, or choose that target.")
    if changes:
        return _("It was made for another probe or other assumptions. Plan again, or undo the change.")
    return ""


def description(plan: Plan, choice: Choice, view: View) -> str:
    """Rich text on one of the choice's views."""
    aiming, *sightings = map(escape, view.directions)
    items = "".join(f"<li>{sighting}</li>" for sighting in sightings)
    return f"<b>{escape(_promise(plan, choice))}</b><br>{aiming}{_LIST.format(items)}"


def millimetres(value: float) -> str:
    return _("{:.1f} mm").format(value) if np.isfinite(value) else _("often fails")


def _promise(plan: Plan, choice: Choice) -> str:
    error, target = millimetres(choice.p90_mm), plan.target
    if not np.isfinite(choice.p90_mm):
        return _("More than one try in ten shows too few landmarks.")
    if choice.accuracy is None:
        target = _("image's plane") if plan.map.measure == "plane" else target
        return _("About {} at the {}: the map's value, rougher than the table's.").format(error, target)
    if len(views_of(choice)) > 1:
        return _("With both views tracked, within {} at the {}, nine times in ten.").format(error, target)
    return _("Within {} at the {}, nine times in ten.").format(error, target)
