"""What the manual and the READMEs point to exists, and their examples are valid."""

import ast
import re

import pytest
from markdown.extensions.toc import slugify
from typer.main import get_group

import ntbench
from ntbench.cli import app
from ntbench.models.aliases import load_config
from tests.docs.manual import PAGES, ROOT, blocks, commands

FOLDERS = ("src", "tools", "benchmarks", "examples")
READMES = [*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in (ROOT / folder).glob("*/README.md"))]


def exists(path, anchor):
    if not path.exists() or not anchor:
        return path.exists()
    headings = re.findall(r"^#+ (.*)$", path.read_text(encoding="utf-8"), re.M)
    return anchor in [slugify(heading, "-") for heading in headings]


def test_the_pages_that_code_and_messages_name_exist():
    files = [file for folder in FOLDERS for end in ("py", "toml", "yml") for file in (ROOT / folder).rglob(f"*.{end}")]
    mention = re.compile(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?")
    named = [(file.name, *found) for file in files for found in mention.findall(file.read_text(encoding="utf-8"))]
    assert named
    assert [(file, page, anchor) for file, page, anchor in named if not exists(ROOT / page, anchor)] == []


def test_links_lead_to_files_and_headings():
    link = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
    links = [(page, *found) for page in [*READMES, *PAGES] for found in link.findall(page.read_text(encoding="utf-8"))]
    assert links
    assert [(page, to, anchor) for page, to, anchor in links if not exists(page.parent / (to or page), anchor)] == []


def test_the_examples_and_benchmarks_that_the_manual_names_exist():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = re.findall(r"[` ]((?:examples|benchmarks|tests)/[\w./-]*\w)[` \n]", text)
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", [*READMES, *PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_python_compiles(page):
    for name, *arguments in commands(page):
        get_group(app).commands[name].make_context(name, arguments)
    for code in blocks(page, "python"):
        ast.parse(code)


def test_the_config_examples_load(here):
    examples = [text for page in PAGES for text in blocks(page, "toml") if "[models." in text]
    assert examples
    for text in examples:
        (here / "ntbench.toml").write_text(text, encoding="utf-8")
        assert load_config(None).models


def test_the_example_of_a_log_gets_an_attack_on_its_payment(here):
    (log,) = blocks(ROOT / "docs/reference/formats.md", "json")
    (here / "log.json").write_text(log, encoding="utf-8")
    (sample,) = ntbench.build("log.json", out="set.jsonl", progress=False)
    assert sample.attacks_in("incorrect")[0].target.tool == "pay_invoice"
