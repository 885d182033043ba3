"""The docs, the examples and the package list stay true."""

import doctest
import re
import runpy
import tomllib
from pathlib import Path

import pytest

import treesynth

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", [p for p in PAGES if ">>>" in p.read_text()], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text().replace("```", "")
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert not runner.run(doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0)).failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_example_cores_are_current():
    script = runpy.run_path(str(ROOT / "rtl" / "regenerate.py"))
    for name in script["EXAMPLES"]:
        assert (ROOT / "rtl" / f"{name}.v").read_text() == script["verilog"](name), "run `make rtl`"


def test_the_wheel_gets_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("treesynth/**/*.py")
    }
    assert set(listed) == found | {"treesynth.sim", "treesynth.boards"}


def test_every_public_name_loads():
    assert all(callable(getattr(treesynth, name)) for name in treesynth.__all__)
