"""The module's panel: the patient above, then a tab for each job."""

from typing import Any

from EUSPlannerLib.display.screen import Screen
from EUSPlannerLib.logic import EUSPlannerLogic
from EUSPlannerLib.panels.patient import PatientPanel
from EUSPlannerLib.panels.plan import PlanPanel
from EUSPlannerLib.panels.practise import PractisePanel
from EUSPlannerLib.panels.register import RegisterPanel
from pancreasnav.scene.widgets.module import ModuleWidget


class EUSPlannerWidget(ModuleWidget):
    logic_class = EUSPlannerLogic
    header_class = PatientPanel
    panel_classes = (PlanPanel, RegisterPanel, PractisePanel)

    def __init__(self, parent: Any = None) -> None:
        super().__init__(parent)
        self.screen = Screen()

    def exit(self) -> None:
        super().exit()
        self.screen.close()

    def cleanup(self) -> None:
        super().cleanup()
        self.screen.remove()
