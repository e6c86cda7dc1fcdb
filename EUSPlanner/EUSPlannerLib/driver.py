"""Working the module with the mouse, as a user does: for the self-tests and the tutorial's screenshots."""

from typing import Any

import numpy as np
import qt
import slicer

from EUSPlannerLib.panels.clicking import ClickingPanel
from pancreasnav.eus import Frame
from pancreasnav.geometry.rigid import transform_points
from pancreasnav.scene.widgets.module import SomePanel
from pancreasnav.scene.selftest import click, press, settle


class Driver:
    def __init__(self) -> None:
        slicer.util.selectModule("EUSPlanner")
        self.module = slicer.util.getModuleWidget("EUSPlanner")
        self.logic, self.screen = self.module.logic, self.module.screen

    def load_sample(self) -> None:
        press(self.module.header.sample)
        self.wait_for_patient()

    def wait_for_patient(self) -> None:
        settle()
        if job := self.module.header.read.job:
            job.wait()
        settle()

    def open(self, panel_class: type[SomePanel]) -> SomePanel:
        panel, bar = self.module.panel(panel_class), self.module.tabs.tabBar()
        click(bar, bar.tabRect(self.module.panels.index(panel)).center())
        return panel

    def pick(self, panel: ClickingPanel, structure: str) -> None:
        chips = panel.ui.structureList
        item = chips.item(panel.structures.names.index(structure))
        chips.scrollToItem(item)
        click(chips.viewport(), chips.visualItemRect(item).center())

    def click_landmarks(self, panel: ClickingPanel, landmarks: Frame) -> None:
        for structure, point in zip(landmarks.structures, landmarks.points, strict=True):
            self.pick(panel, structure)
            self.click_image(point)

    def click_image(self, point: np.ndarray) -> None:
        click(self.screen.ultrasound.view.VTKWidget(), self.image_pixel(point))

    def click_wall(self, point: np.ndarray) -> None:
        view = self.screen.patient.view
        renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
        renderer.SetWorldPoint(*point, 1)
        renderer.WorldToDisplay()
        click(view.VTKWidget(), _widget_pixel(view, renderer.GetDisplayPoint()))

    def image_pixel(self, point: np.ndarray) -> Any:
        plane = self.screen.ultrasound
        return _widget_pixel(plane.view, transform_points(plane.to_screen(), np.append(point, 0.0)))

    def mouse(self, kind: Any, point: np.ndarray, button: Any = qt.Qt.NoButton, held: Any = qt.Qt.NoButton) -> None:
        """One event on the ultrasound, at a point of the image."""
        event = qt.QMouseEvent(kind, qt.QPointF(self.image_pixel(point)), button, held, qt.Qt.NoModifier)
        qt.QApplication.sendEvent(self.screen.ultrasound.view.VTKWidget(), event)


def _widget_pixel(view: Any, display: Any) -> Any:
    scale = view.devicePixelRatioF()
    return qt.QPoint(round(display[0] / scale), round(view.VTKWidget().height - 1 - display[1] / scale))
