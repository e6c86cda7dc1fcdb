"""Real MRML nodes without the application, from Kitware's `slicer-core` wheel."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "MultiOrganDeform"))  # as Slicer does


class _Skipped(pytest.Module):
    def collect(self):
        pytest.skip("needs the slicer-core package")


def pytest_pycollect_makemodule(module_path, parent):
    return None if find_spec("slicer") else _Skipped.from_parent(parent, path=module_path)


@pytest.fixture
def scene(monkeypatch):
    import slicer

    scene = slicer.vtkMRMLScene()
    logics = [slicer.vtkSlicerSegmentationsModuleLogic(), slicer.vtkSlicerSubjectHierarchyModuleLogic()]
    for logic in logics:
        logic.SetMRMLScene(scene)
    monkeypatch.setattr(slicer, "mrmlScene", scene, raising=False)
    yield scene
    for logic in logics:
        logic.SetMRMLScene(None)
