"""The manual agrees with the code. `make docs` checks the links within the site."""

import re

import pytest

import sponge
from docs import generate
from tests.support.manual import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SOURCE_FOLDERS = "sponge|sponge_core|protocol|clinic_node|coordinator|deploy|tests|examples|docs"


def test_the_generated_pages_are_current():
    pages = generate.pages()
    assert {path.name for path in pages} == {"commands.md", "settings.md"}
    for path, text in pages.items():
        assert path.read_text("utf-8") == text, "Run `python -m docs.generate`."


def test_the_readme_links_to_files_and_headings_that_exist():
    links = re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", PAGES[0].read_text("utf-8"))
    assert links
    for target, anchor in links:
        assert (ROOT / target).is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_source_path_in_the_manual_exists():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    paths = set(re.findall(rf"`((?:{SOURCE_FOLDERS})/[\w./-]*)`", text)) - {"examples/corpora/"}
    assert len(paths) > 20
    assert [path for path in sorted(paths) if not (ROOT / path).exists()] == []


def test_every_page_that_the_source_names_exists():
    sources = [
        path
        for folder in ("benchmarks", *SOURCE_FOLDERS.split("|"))
        for path in ROOT.glob(f"{folder}/**/*")
        if folder != "tests" and path.suffix in (".py", ".yaml")
    ]
    named = re.findall(r"docs/[\w/]+\.md", "".join(path.read_text("utf-8") for path in sources))
    assert named
    assert [page for page in sorted(named) if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("name", sponge.__all__)
def test_the_python_page_lists_every_public_name(name):
    assert re.search(rf"`(sponge\.)?{name}[`(]", (ROOT / "docs/python.md").read_text("utf-8"))
