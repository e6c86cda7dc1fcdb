"""The 3D view: the anatomy, the probe's fan, and clicks on the wall."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import slicer
import vtk

from EUSPlannerLib.display import shapes
from EUSPlannerLib.display.interaction import Caption, ClickWatcher
from EUSPlannerLib.display.scratch import Scratch
from EUSPlannerLib.layout import PATIENT_VIEW
from EUSPlannerLib.patient import Patient
from pancreasnav.anatomy.vocabulary import colour_of, kind_of
from pancreasnav.eus import Probe
from pancreasnav.geometry.rigid import unit

_FAN, _MARKS, _RANKS = "EUS fan", "EUS probe", "EUS ranks"
_VESSELS, _TARGET, _PANCREAS, _WALL = "EUS vessels", "EUS target", "EUS pancreas", "EUS wall"
_OPACITIES = {_VESSELS: 1.0, _TARGET: 1.0, _PANCREAS: 0.4, _WALL: 0.25}
_SCENERY_MARGIN_MM = 25.0


class PatientView:
    def __init__(self, scratch: Scratch, clicked: Callable[[int, int], None]) -> None:
        manager = slicer.app.layoutManager()
        self.node = slicer.mrmlScene.GetSingletonNode(PATIENT_VIEW, "vtkMRMLViewNode")
        self.view = manager.viewWidget(self.node).threeDView()
        self.caption, self._scratch = Caption(self.view), scratch
        self._clicks = ClickWatcher(self.view.interactor(), clicked)
        self._scenery: object = None
        self._bounds = np.zeros((2, 3))

    def dress(self) -> None:
        """Closing a scene resets the view's look."""
        with slicer.util.NodeModify(self.node):
            self.node.SetBoxVisible(False)
            self.node.SetAxisLabelsVisible(False)
            self.node.SetUseDepthPeeling(False)
            self.node.SetBackgroundColor(0.03, 0.04, 0.06)
            self.node.SetBackgroundColor2(0.14, 0.17, 0.23)
            self.node.SetOrientationMarkerType(self.node.OrientationMarkerTypeHuman)
            self.node.SetOrientationMarkerSize(self.node.OrientationMarkerSizeSmall)

    def show_anatomy(self, patient: Patient, target: str | list[float], wall: bool) -> None:
        """Vessels, ducts, the pancreas and the target; large organs would hide them."""
        if self._scenery != (patient, target) or not self._scratch.get(_VESSELS):
            self._build_scenery(patient, target)
            self._scenery = patient, target
        for name in _OPACITIES:
            self._scratch.get(name).SetDisplayVisibility(wall or name != _WALL)

    def show_fan(self, probe: Probe, pose: np.ndarray, picture: Any, grid: Any, marks: Iterable[Any]) -> None:
        """The `picture` volume, whose `grid` is in the image frame, on the fan; `marks` are from `shapes`."""
        fan = self._scratch.make(_FAN, "vtkMRMLModelNode")
        fan.SetAndObservePolyData(shapes.textured_fan(probe, pose, grid))
        display = fan.GetDisplayNode()
        with slicer.util.NodeModify(display):
            if display.GetTextureImageDataConnection() is not picture.GetImageDataConnection():
                display.SetTextureImageDataConnection(picture.GetImageDataConnection())
            display.SetColor(1, 1, 1)
            display.SetLighting(False)
            display.SetInterpolateTexture(True)
            display.SetVisibility(True)
        self._show_shapes(_MARKS, [shapes.scope(pose), *marks])

    def hide_fan(self) -> None:
        self._scratch.hide(_FAN, _MARKS)

    def show_ranks(self, points: np.ndarray) -> None:
        """Number these places on the wall from 1."""
        if not len(points):
            self._scratch.hide(_RANKS)
            return
        markups = self._scratch.make(_RANKS, "vtkMRMLMarkupsFiducialNode")
        markups.SetControlPointLabelFormat("%d")
        markups.SetLocked(True)
        slicer.util.updateMarkupsControlPointsFromArray(markups, points)
        for index in range(len(points)):
            markups.SetNthControlPointLabel(index, str(index + 1))
        display = markups.GetDisplayNode()
        display.SetSelectedColor(1, 1, 1)
        display.SetGlyphScale(1.4)
        display.SetTextScale(3.2)
        display.SetVisibility(True)

    def blank(self) -> None:
        self._scratch.hide(_FAN, _MARKS, _RANKS, *_OPACITIES)
        self.caption.show("")

    def look_at(self, pose: np.ndarray | None) -> None:
        """From outside the wall, at a slant that shows both it and the fan; without a pose, from the front."""
        centre, direction = self._bounds.mean(axis=0), np.array([0.0, 1.0, 0.0])
        if pose is not None:
            beam, normal, place = pose[:3, 1], pose[:3, 2], pose[:3, 3]
            outwards = unit(place - centre) - np.array([0, 0.5, 0])
            direction = unit(unit(0.6 * beam + np.sign(normal @ outwards) * normal) * (1, 1, 0.7))
            centre = (2 * centre + place + 25 * beam) / 3
        camera = self.view.cameraNode()
        width, height = self.view.width, self.view.height
        radius = 0.42 * np.linalg.norm(np.ptp(self._bounds, axis=0)) * max(1, height / max(width, 1))
        camera.SetFocalPoint(*centre)
        camera.SetPosition(*centre + direction * radius / np.tan(np.radians(camera.GetViewAngle() / 2)))
        camera.SetViewUp(0, 0, 1)
        camera.GetCamera().OrthogonalizeViewUp()
        camera.ResetClippingRange()

    def pick(self, x: int, y: int, models: Iterable[Any]) -> list[float] | None:
        """The point of these models under a pixel."""
        manager, picker = (
            self.view.displayableManagerByClassName("vtkMRMLModelDisplayableManager"),
            vtk.vtkCellPicker(),
        )
        picker.PickFromListOn()
        picker.SetTolerance(0)
        for actor in filter(None, (manager.GetActorByID(model.GetDisplayNodeID()) for model in models)):
            picker.AddPickList(actor)
        return list(picker.GetPickPosition()) if picker.Pick(x, y, 0, manager.GetRenderer()) else None

    def remove(self) -> None:
        self._clicks.remove()
        self.caption.label.deleteLater()

    def _build_scenery(self, patient: Patient, target: str | list[float]) -> None:
        middle = [name for name in (*patient.walls, "pancreas") if name in patient.names] or patient.names
        points = np.vstack([patient.light_surface(name).vertices for name in middle])
        self._bounds = np.array([points.min(axis=0), points.max(axis=0)])
        low, high = self._bounds + [[-_SCENERY_MARGIN_MM], [_SCENERY_MARGIN_MM]]

        def solids(names: Iterable[str]) -> list[Any]:
            parts = []
            for name in names:
                surface = patient.light_surface(name)
                near = ((surface.triangle_centres > low) & (surface.triangle_centres < high)).all(axis=1)
                parts += [shapes.solid(surface.part(near), colour_of(name))] if near.any() else []
            return parts

        if isinstance(target, str):
            aim = solids({patient.anatomy[target].name} - {"pancreas", *patient.walls})
        else:
            aim = [shapes.ball(np.array(target), 3.0, colour_of("gtv"))]
        self._show_shapes(_TARGET, aim)
        self._show_shapes(_VESSELS, solids(name for name in patient.names if kind_of(name) == "vessel"))
        self._show_shapes(_PANCREAS, solids({"pancreas"} & set(patient.names)))
        self._show_shapes(_WALL, solids(patient.walls))

    def _show_shapes(self, name: str, parts: list[Any]) -> None:
        model = self._scratch.make(name, "vtkMRMLModelNode")
        model.SetAndObservePolyData(shapes.together(parts))
        display = model.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetActiveScalar(shapes.COLOURS, vtk.vtkAssignAttribute.POINT_DATA)
            display.SetScalarRangeFlag(display.UseDirectMapping)
            display.SetScalarVisibility(True)
            display.SetOpacity(_OPACITIES.get(name, 1.0))
            display.SetAmbient(0.6 if name == _MARKS else 0.2)
            display.SetDiffuse(0.4 if name == _MARKS else 0.8)
            display.SetSpecular(0.15)
            display.SetPower(25)
            display.SetVisibility(True)
