"""Runs the Python examples of each page, in order, as one script in an empty folder."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text())
]


def script_of(text):
    """The examples on their own lines of the page, so that a failure gives the page's line."""
    script = ""
    for example in EXAMPLE.finditer(text):
        script += "\n" * (text.count("\n", 0, example.start(1)) - script.count("\n")) + example[1]
    return script


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(python, page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text(script_of(page.read_text()))
    python("import runpy; runpy.run_path('page.py', run_name='__main__')", cwd=tmp_path)


def test_the_guide_is_among_them():
    assert ROOT / "docs" / "python.md" in PAGES
