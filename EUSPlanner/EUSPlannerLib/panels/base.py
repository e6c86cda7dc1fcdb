"""What the panels share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import slicer
import vtk

from EUSPlannerLib.display.screen import Screen
from pancreasnav.anatomy.vocabulary import label_of
from pancreasnav.scene.widgets.module import Panel
from pancreasnav.scene.nodes.writing import add_node

if TYPE_CHECKING:
    from EUSPlannerLib.widget import EUSPlannerWidget


class ScreenPanel(Panel):
    module: "EUSPlannerWidget"

    @property
    def screen(self) -> Screen:
        return self.module.screen


class PlaceButton:
    """A checkable button that places points of the markups node which a parameter holds."""

    def __init__(self, panel: ScreenPanel, button: Any, parameter: str, name: str, several: bool) -> None:
        self._panel, self._button, self._parameter, self._name = panel, button, parameter, name
        self._several, self._mouse = several, slicer.app.applicationLogic().GetInteractionNode()
        button.connect("clicked(bool)", self.place)
        panel.module.addObserver(self._mouse, vtk.vtkCommand.ModifiedEvent, self._follow_mouse)

    def place(self, wanted: bool = True) -> None:
        self._mouse.SwitchToViewTransformMode()
        if not wanted:
            return
        parameters = self._panel.parameters
        if (markups := parameters.getValue(self._parameter)) is None:
            markups = add_node("vtkMRMLMarkupsFiducialNode", self._name)
            markups.CreateDefaultDisplayNodes()
            markups.GetDisplayNode().SetPointLabelsVisibility(False)
            parameters.setValue(self._parameter, markups)
        if not self._several:
            markups.RemoveAllControlPoints()
            self._panel.screen.lend()
        slicer.modules.markups.logic().SetActiveList(markups)
        self._mouse.SetPlaceModePersistence(self._several)
        self._mouse.SetCurrentInteractionMode(self._mouse.Place)
        self._button.checked = True

    def _follow_mouse(self, *_event: object) -> None:
        if self._mouse.GetCurrentInteractionMode() != self._mouse.Place:
            self._button.checked = False


@contextmanager
def quietly(*widgets: Any) -> Iterator[None]:
    earlier = [widget.blockSignals(True) for widget in widgets]
    try:
        yield
    finally:
        for widget, blocked in zip(widgets, earlier, strict=True):
            widget.blockSignals(blocked)


def offer(box: Any, choices: Sequence[tuple[str, Any]], chosen: Any) -> None:
    """Make a combo box hold these texts and values."""
    with quietly(box):
        if [(box.itemText(index), box.itemData(index)) for index in range(box.count)] != list(choices):
            box.clear()
            for text, value in choices:
                box.addItem(text, value)
        box.currentIndex = next((index for index, (_, value) in enumerate(choices) if value == chosen), -1)


def title_of(structure: str) -> str:
    label = label_of(structure)
    return label[:1].upper() + label[1:]
