"""A tool button that loads a segmentation from a file or a folder."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from pancreasnav.scene.files import start_loading
from pancreasnav.scene.widgets import Action, ask_for_file, ask_for_folder


class LoadButton(Action):
    """`on_loaded` is given the new segmentation node."""

    def __init__(self, button: Any, on_loaded: Callable[[Any], None]) -> None:
        super().__init__(button, lambda: start_loading(self._path), on_loaded, signal=None)
        self._path = ""
        button.icon = button.style().standardIcon(qt.QStyle.SP_DirOpenIcon)
        button.toolTip = _("Load a segmentation: a .seg.nrrd, a label map, an RTSTRUCT or a folder of masks.")
        button.popupMode = qt.QToolButton.InstantPopup
        menu = qt.QMenu(button)
        menu.addAction(_("File…")).connect("triggered()", lambda: self.load(ask_for_file(_("Segmentation"))))
        menu.addAction(_("Folder…")).connect(
            "triggered()", lambda: self.load(ask_for_folder(_("Segmentation")))
        )
        button.setMenu(menu)

    def load(self, path: object) -> None:
        if path:
            self._path = str(path)
            self.start()
