"""Asking for a path. Each function gives "" if the user backs out."""

import qt
import slicer


def ask_for_file(title: str, kinds: str = "") -> str:
    return qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", kinds)


def ask_for_folder(title: str) -> str:
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)


def ask_where_to_save(title: str, name: str, kinds: str) -> str:
    """The suggested name's ending is added to a name without one, before any question of overwriting."""
    dialog = qt.QFileDialog(slicer.util.mainWindow(), title, "", kinds)
    dialog.acceptMode, dialog.defaultSuffix = qt.QFileDialog.AcceptSave, name.partition(".")[2]
    dialog.selectFile(name)
    path = dialog.selectedFiles()[0] if dialog.exec_() else ""
    dialog.deleteLater()
    return path
