"""The demo runs, and every example in the manual works on what it leaves."""

import json
import re
import shlex
import shutil
from contextlib import redirect_stdout
from io import StringIO

import pytest

from pancreasnav.cli.main import main
from Testing.desktop.application import MODULES
from Testing.manual.pages import PAGES, ROOT, SLICER_PAGE, anchors, examples, links

EXAMPLE_PAGES = [page for page in PAGES if page != SLICER_PAGE and examples(page)]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("première fois") / "demo"
    with redirect_stdout(StringIO()) as printed:
        assert main(["demo", "--out", str(folder), "--workers", "1", "--json"]) == 0
    return folder, json.loads(printed.getvalue())


def test_the_demo_finds_the_tumour_and_the_probe_and_leaves_one_report(demo):
    folder, result = demo
    assert result["prediction"]["agreement"]["centre_mm"] < 4
    assert result["registration"]["true_error_mm"] < 12
    assert list(folder.rglob("*.html")) == [folder / "report.html"]
    sources = re.findall(r'(?:src|href)="(.{5})', (folder / "report.html").read_text(encoding="utf-8"))
    assert set(sources) == {"data:"}


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.name)
def test_a_page_s_examples_run(page, demo, tmp_path, monkeypatch):
    shutil.copytree(demo[0], tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                assert words[0] == "pancreasnav", line
                assert main(words[1:]) == 0, line


def test_each_slicer_example_is_in_a_section_that_the_desktop_tests_run():
    assert [example for name in MODULES for example in examples(SLICER_PAGE, name)] == examples(SLICER_PAGE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_s_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"
