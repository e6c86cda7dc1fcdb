import sys

import pytest

from Testing.desktop.stalling import wait_until_gone


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_cancel_scene_close_and_exit_end_every_worker(in_slicer, tmp_path):
    print(in_slicer("jobs"))
    wait_until_gone([int(file.name) for file in (tmp_path / "exit").iterdir()])
    assert not list(tmp_path.glob("pancreasnav-*"))
