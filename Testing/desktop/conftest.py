import pytest

from Testing.desktop.application import run_in_slicer, why_unavailable


@pytest.fixture
def in_slicer(tmp_path):
    if reason := why_unavailable():
        pytest.skip(reason)
    return lambda name, *arguments: run_in_slicer(f"Testing.desktop.inside.{name}", tmp_path, *arguments)
