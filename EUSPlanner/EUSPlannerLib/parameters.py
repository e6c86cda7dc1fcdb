"""The module's parameter node, and the library's settings that follow from it."""

from dataclasses import replace
from enum import Enum
from typing import Annotated, Any

import numpy as np
from slicer import vtkMRMLMarkupsFiducialNode, vtkMRMLScalarVolumeNode, vtkMRMLSegmentationNode
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from pancreasnav.errors import InputError
from pancreasnav.eus import PRESETS, PlanSettings, Probe, RegistrationSettings

POINT_TARGET = "<point>"
_PLAN, _REGISTRATION = PlanSettings(), RegistrationSettings()
_STATIONS = ("stomach", "bulb", "descending")
_ASSUMPTIONS = ("hand_mm", "hand_degrees", "segmentation_mm", "planned_motion_mm", "missed_percent")


class Search(Enum):
    FULL = "default"
    QUICK = "quick"
    PAPER = "paper"

    def label(self) -> str:
        return {"default": _("Full"), "quick": _("Quick"), "paper": _("As in Bonmati et al.")}[self.value]


class Station(Enum):
    EITHER = ""
    STOMACH = "stomach"
    DUODENUM = "duodenum"

    def label(self) -> str:
        return {"": _("stomach or duodenum"), "stomach": _("stomach"), "duodenum": _("duodenum")}[self.value]


class Method(Enum):
    POSTERIOR = "posterior"
    ICP = "icp"

    def label(self) -> str:
        return {"posterior": _("Global search"), "icp": _("ICP, as in Bonmati et al.")}[self.value]


@parameterNodeWrapper
class EUSPlannerParameters:
    """`target` is a structure's name, or POINT_TARGET for the last point of `target_point`."""

    segmentation: vtkMRMLSegmentationNode
    ct: vtkMRMLScalarVolumeNode
    target: str = "pancreas"
    target_point: vtkMRMLMarkupsFiducialNode
    angle_degrees: Annotated[float, WithinRange(30, 180)] = _PLAN.probe.angle_degrees
    depth_mm: Annotated[float, WithinRange(15, 150)] = _PLAN.probe.depth_mm

    search: Search = Search.FULL
    stomach: bool = True
    bulb: bool = True
    descending: bool = True
    avoid: vtkMRMLMarkupsFiducialNode
    avoid_mm: Annotated[float, WithinRange(5, 100)] = 20.0
    hand_mm: Annotated[float, WithinRange(0, 10)] = _PLAN.hand_mm
    hand_degrees: Annotated[float, WithinRange(0, 30)] = _PLAN.hand_degrees
    segmentation_mm: Annotated[float, WithinRange(0, 10)] = _PLAN.segmentation_mm
    planned_motion_mm: Annotated[float, WithinRange(0, 10)] = _PLAN.tissue_motion_mm
    missed_percent: Annotated[float, WithinRange(0, 90)] = 100 * _PLAN.missed_rate

    station: Station = Station.EITHER
    method: Method = Method.POSTERIOR
    click_mm: Annotated[float, WithinRange(0.5, 20)] = _REGISTRATION.click_mm
    tissue_motion_mm: Annotated[float, WithinRange(0, 30)] = _REGISTRATION.tissue_motion_mm
    wall_contact: bool = True

    hints: bool = True


def probe_of(parameters: Any) -> Probe:
    return Probe(parameters.angle_degrees, parameters.depth_mm)


def target_of(parameters: Any) -> str | list[float]:
    if parameters.target != POINT_TARGET:
        return parameters.target
    points = _world_points(parameters.target_point)
    if not points:
        raise InputError(_("The target point is not placed yet. Press Place, and click it in a slice view."))
    return points[-1]


def plan_settings(parameters: Any) -> PlanSettings:
    settings = replace(
        PRESETS[parameters.search.value],
        probe=probe_of(parameters),
        avoid=tuple(map(tuple, _balls(parameters))),
    )
    if parameters.search is Search.PAPER:
        return settings
    if not (stations := stations_of(parameters)):
        raise InputError(_("Tick at least one station under “Reach and assumptions”."))
    return replace(
        settings,
        stations=stations,
        hand_mm=parameters.hand_mm,
        hand_degrees=parameters.hand_degrees,
        segmentation_mm=parameters.segmentation_mm,
        tissue_motion_mm=parameters.planned_motion_mm,
        missed_rate=parameters.missed_percent / 100,
    )


def stations_of(parameters: Any) -> tuple[str, ...]:
    return tuple(station for station in _STATIONS if getattr(parameters, station))


def plan_inputs(parameters: Any) -> dict[str, Any]:
    """Whatever a plan depends on besides the segmentation, as JSON holds it."""
    names = ("angle_degrees", "depth_mm", *_STATIONS, *_ASSUMPTIONS)
    return {name: getattr(parameters, name) for name in names} | {
        "target": target_of(parameters),
        "search": parameters.search.value,
        "avoid": _balls(parameters),
    }


def registration_settings(parameters: Any) -> RegistrationSettings:
    return RegistrationSettings(
        click_mm=parameters.click_mm,
        tissue_motion_mm=parameters.tissue_motion_mm,
        wall_contact=parameters.wall_contact,
        sector_degrees=parameters.angle_degrees,
        depth_mm=parameters.depth_mm,
    )


def _balls(parameters: Any) -> list[Any]:
    return [[*point, parameters.avoid_mm] for point in _world_points(parameters.avoid)]


def _world_points(markups: Any) -> list[list[float]]:
    indices = range(markups.GetNumberOfControlPoints() if markups else 0)
    placed = [i for i in indices if markups.GetNthControlPointPositionStatus(i) == markups.PositionDefined]
    return [np.round(markups.GetNthControlPointPositionWorld(i), 2).tolist() for i in placed]
