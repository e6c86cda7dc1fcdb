"""What a build of the extension would hold. None of this needs Slicer."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
MODULES = ("MultiOrganDeform", "EUSPlanner")
TOP = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
LISTING = """
cmake_minimum_required(VERSION 3.16)
macro(slicerMacroBuildScriptedModule)
  file(WRITE "${LISTED}" "${ARGN}")
endmacro()
include("${ROOT}/CMake/PancreasNavTargets.cmake")
"""


def installed(folder, commands, tmp_path):
    """The arguments that CMake hands to Slicer's macro for these commands."""
    if not shutil.which("cmake"):
        pytest.skip("needs cmake")
    (tmp_path / "list.cmake").write_text(LISTING + commands)
    definitions = [f"-DROOT={ROOT.as_posix()}", f"-DLISTED={(tmp_path / 'listed').as_posix()}"]
    subprocess.run(["cmake", *definitions, "-P", tmp_path / "list.cmake"], cwd=folder, check=True)
    return set((tmp_path / "listed").read_text().split(";"))


def files_under(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in files}


def test_the_library_s_target_holds_every_file_of_the_package(tmp_path):
    commands = re.search(r"pancreasnav_files\(.*\n.*\n", TOP)[0]
    wanted = {f"pancreasnav/{name}" for name in files_under(ROOT / "pancreasnav")}
    assert any(name.endswith(".html") for name in wanted)
    assert {name for name in installed(ROOT, commands, tmp_path) if "/" in name} == wanted


@pytest.mark.parametrize("name", MODULES)
def test_a_module_s_target_holds_every_file_of_the_module(name, tmp_path):
    assert f"add_subdirectory({name})" in TOP
    listed = installed(ROOT / name, (ROOT / name / "CMakeLists.txt").read_text(), tmp_path)
    assert {file for file in listed if "." in file} == files_under(ROOT / name) - {"CMakeLists.txt"}


def test_the_modules_resources_can_share_one_folder():
    first, second = (files_under(ROOT / name / "Resources") for name in MODULES)
    assert not first & second


def test_the_index_entry_and_the_icons_meet_the_index_s_rules():
    name = re.search(r"project\((\w+)\)", TOP)[1]
    entry = json.loads((ROOT / f"{name}.json").read_text())
    assert {"$schema", "category", "scm_url"} <= entry.keys()
    assert entry["build_dependencies"] == [] and 'set(EXTENSION_DEPENDS "NA")' in TOP
    for folder, icon in ((ROOT, name), *((ROOT / module, module) for module in MODULES)):
        assert Image.open(folder / "Resources" / "Icons" / f"{icon}.png").size == (128, 128)
