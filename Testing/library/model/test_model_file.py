import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pancreasnav as pn

FORMAT_1 = Path(__file__).with_name("format_1.smdm")


def rewritten(path, change):
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        entries = {name: old.read(name) for name in old.namelist()}
        description = json.loads(entries["model.json"])
        change(description, entries)
        for name, content in {**entries, "model.json": json.dumps(description)}.items():
            new.writestr(name, content)
    return path


def test_a_save_and_a_load_change_nothing(model, tmp_path):
    pn.write_model(model, tmp_path / "first.smdm")
    loaded = pn.read_model(tmp_path / "first.smdm")
    assert (loaded.quality, loaded.settings, loaded.simulated) == (model.quality, model.settings, True)
    assert np.array_equal(pn.motion.modes(loaded).variances, pn.motion.modes(model).variances)
    pn.write_model(loaded, tmp_path / "second.smdm")
    assert (tmp_path / "first.smdm").read_bytes() == (tmp_path / "second.smdm").read_bytes()


def test_the_first_format_still_opens():
    """The file holds three phantoms in three phases, with the quick preset. Never write it again."""
    model = pn.read_model(FORMAT_1)
    assert (model.structures, len(model.patients), model.simulated) == (("duodenum", "gtv"), 3, True)
    assert (model.settings["preset"], len(model.quality)) == ("quick", 18)
    assert pn.motion.dynamics(model, "gtv").mean_mm == pytest.approx([0.0, 5.15, 5.78], abs=0.01)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"NRRD0004\n" * 50, "another type"),
        (lambda data: data[:40_000] + bytes(8) + data[40_008:], "CRC"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, spoil, cause):
    (tmp_path / "model.smdm").write_bytes(spoil(FORMAT_1.read_bytes()))
    with pytest.raises(pn.InputError, match=cause):
        pn.read_model(tmp_path / "model.smdm")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda description, _: description.update(version=2), "newer PancreasNav"),
        (lambda description, _: description.update(format="other"), "another format"),
        (lambda description, _: description["patients"][0].update(fractions=[0, 0.9, 0.5]), "rising"),
        (lambda _, entries: entries.update(padding=bytes(30_000_000)), "would expand"),
        (lambda _, entries: entries.pop("patients/1/0/vertices"), "damaged"),
        (lambda _, entries: entries.update({"templates/0/triangles": b"\xff" * 12}), "not a mesh"),
        (
            lambda _, entries: entries.update({"patients/0/0/vertices": b"\xff" * (3 * 400 * 12)}),
            "not finite",
        ),
    ],
)
def test_a_file_with_impossible_contents_is_refused(tmp_path, change, cause):
    with pytest.raises(pn.InputError, match=cause):
        pn.read_model(rewritten(tmp_path / "model.smdm", change))
