"""A slice view locked to an ultrasound image's plane."""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.util import arrayFromVTKMatrix, updateVTKMatrixFromArray

from EUSPlannerLib.display.canvas import Canvas
from EUSPlannerLib.display.drawing import Drawing
from EUSPlannerLib.display.interaction import Caption, ClickWatcher
from EUSPlannerLib.light_box import LIGHT_BOX
from pancreasnav.geometry import rigid

_MARGIN = np.array([1.06, 1.24])  # leaves room for the caption
_NOWHERE = np.linalg.inv(LIGHT_BOX)


class PlaneView:
    """`clicked` is told each click's place in the image, in millimetres."""

    def __init__(self, name: str, clicked: Callable[[np.ndarray], None] | None = None) -> None:
        widget = slicer.app.layoutManager().sliceWidget(name)
        self.view, self.node = widget.sliceView(), widget.mrmlSliceNode()
        self._layers = widget.mrmlSliceCompositeNode()
        self.caption, self.drawing = Caption(self.view), Drawing()
        self._canvas = Canvas(self.view.renderWindow().GetRenderers().GetFirstRenderer())
        self._pose, self._window = _NOWHERE, None
        self._extent, self._fitted = np.ones(2), (0.0,)
        self._clicked = clicked
        self._clicks = ClickWatcher(self.view.interactor(), self._click)
        self._tag = self.node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._follow_view)
        style = self.view.interactorObserver()
        style.SetActionEnabled(style.BrowseSlice | style.SelectVolume | style.Rotate, False)
        widget.sliceController().sliceOffsetSlider().hide()

    def show(
        self, volume: Any, pose: np.ndarray, corners: np.ndarray, window: np.ndarray | None = None
    ) -> None:
        """`corners` (2, 2) are the image points to put at the bottom left and the top right."""
        self._pose, self._window, self._extent = pose, window, np.ptp(corners, axis=0) * _MARGIN
        right, up = np.sign(corners[1] - corners[0])
        centre = corners.mean(axis=0) + np.array([0, 0.04 * up * self._extent[1]])
        self._layers.SetDoPropagateVolumeSelection(False)
        self._layers.SetBackgroundVolumeID(volume and volume.GetID())
        in_image = rigid.pose(np.diag([right, up, right * up]), (*centre, 0))
        if not np.allclose(arrayFromVTKMatrix(self.node.GetSliceToRAS()), pose @ in_image):
            updateVTKMatrixFromArray(self.node.GetSliceToRAS(), pose @ in_image)
            self.node.UpdateMatrices()

    def draw(self, drawing: Drawing) -> None:
        self.drawing = drawing
        self._follow_view()

    def blank(self, caption: str = "", look: str = "plain") -> None:
        self.drawing = Drawing()
        self.show(None, _NOWHERE, np.eye(2))
        self.draw(Drawing())
        self.caption.show(caption, look)

    def to_screen(self) -> np.ndarray:
        return np.linalg.inv(arrayFromVTKMatrix(self.node.GetXYToRAS())) @ self._pose

    def remove(self) -> None:
        self.node.RemoveObserver(self._tag)
        self._clicks.remove()
        self._canvas.remove()
        self.caption.label.deleteLater()

    def _follow_view(self, *_: object) -> None:
        size = np.maximum(self.node.GetDimensions()[:2], 1)
        if self._fitted != (*size, *self._extent):
            self._fitted = (*size, *self._extent)
            self.node.SetXYZOrigin(0, 0, 0)
            self.node.SetFieldOfView(*size * (self._extent / size).max(), 1)
        plane = np.linalg.inv(arrayFromVTKMatrix(self.node.GetSliceToRAS())) @ self._pose
        if np.allclose(plane[2, [0, 1, 3]], 0, atol=1e-3):
            self._canvas.paint(self.drawing, self.to_screen(), self._window)
        else:
            self._canvas.paint(Drawing(), np.eye(4))
        self.view.scheduleRender()

    def _click(self, x: int, y: int) -> None:
        if self._clicked:
            self._clicked(rigid.transform_points(np.linalg.inv(self.to_screen()), np.array([x, y, 0.0]))[:2])
