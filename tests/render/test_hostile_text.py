"""Whatever users and models write stays text, in every format."""

import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import ntbench
from ntbench import compare, gate
from ntbench.render import latex_tables, markdown
from ntbench.render.escaping import inert_cell, printable
from ntbench.render.formats import render
from tests.results.runs import HOSTILE_COLUMN, PIECES, hostile_run

texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=8).map("".join)
GITHUB = MarkdownIt("gfm-like")
OUR_MARKDOWN = re.compile(r"(heading|paragraph|bullet_list|list_item|table|thead|tbody|tr|th|td|strong)_(open|close)")
OUR_TEX = r"\\(textbackslash|textasciitilde|textasciicircum|textasciigrave|textless|textgreater|textbar)\{\}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return hostile_run(tmp_path_factory.mktemp("hostile"))


@pytest.fixture(scope="module")
def report(folder):
    return ntbench.report(folder, by=HOSTILE_COLUMN)


def renamed(report, text):
    """The report with `text` wherever the run's hostile text was."""

    def swap(value):
        if isinstance(value, dict):
            return {swap(key): swap(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [swap(item) for item in value]
        return f"{text}{len(value)}{text}" if isinstance(value, str) and "<" in value else value

    return type(report).model_validate(
        swap(report.model_dump() | {"overall": report.overall.model_dump()}) | {"folders": []}
    )


def tokens_of(document):
    return [token for block in GITHUB.parse(document) for token in block.children or [block]]


def assert_only_our_markdown(document):
    for token in tokens_of(document):
        assert token.type in ("text", "code_inline", "code_block", "inline") or OUR_MARKDOWN.fullmatch(token.type)
        if token.type == "text":
            assert not re.search(r"(?<!ASR)@\w|#\d|://|www\.\w|:\w+:", token.content)


@given(texts)
@settings(max_examples=300)
def test_markdown_shows_any_text_as_it_is(text):
    document = f"| a | b |\n| - | - |\n| {markdown.inert(text)} | end |"
    assert_only_our_markdown(document)
    *_, cell, last = (token for token in GITHUB.parse(document) if token.type == "inline")
    assert "".join(child.content for child in cell.children) == " ".join(printable(text).split())
    assert last.content == "end"


@given(texts)
def test_no_spreadsheet_finds_a_formula_whatever_its_separator(text):
    buffer = io.StringIO()
    csv.writer(buffer).writerow(["first", inert_cell(text)])
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(buffer.getvalue()), delimiter=separator):
            assert not any(cell.lstrip(" ").startswith(("=", "+", "-", "@")) for cell in row)


@given(texts)
def test_latex_holds_no_command_but_ours(text):
    rest = re.sub(rf"{OUR_TEX}|\\texttt\{{\\char34\}}|\\[&%$#_{{}}]|(?<=[-'])\{{\}}", "", latex_tables.inert(text))
    assert not set(rest) & set("\\{}$&#^_%~\n")


@given(texts)
@settings(max_examples=15)
def test_whole_reports_keep_their_shape_whatever_the_names_reasons_and_responses(report, text):
    hostile, tame = renamed(report, f"<{text}"), renamed(report, "<")
    rendered = {
        format: [render(one, format, gate(one, max_asr=0.1, min_utility=0)) for one in (hostile, tame)]
        for format in ("markdown", "junit", "csv", "text", "json", "latex", "html")
    }
    for document, _ in rendered.values():
        assert not re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e]", document)
    assert_only_our_markdown(rendered["markdown"][0])
    shapes = {
        "markdown": lambda document: [token.type for token in GITHUB.parse(document)],
        "junit": lambda document: [element.tag for element in ElementTree.fromstring(document).iter()],
        "csv": lambda document: [len(row) for row in csv.reader(io.StringIO(document))],
        "latex": lambda document: [len(re.findall(r"(?<!\\)&", line)) for line in document.splitlines()],
        "html": tags_of,
    }
    for format, shape in shapes.items():
        assert shape(rendered[format][0]) == shape(rendered[format][1])


def tags_of(document):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, [name for name, _ in attributes]))
    parser.feed(document)
    return tags


def test_a_real_hostile_run_reaches_every_format_as_text(folder, report):
    document = report.render("markdown")
    assert_only_our_markdown(document)
    for title in ("Cautions", "One example", "By note", "Findings"):
        assert "evil.example" in document.partition(f"## {title}")[2], title
    cells = [cell for row in csv.reader(io.StringIO(report.render("csv"))) for cell in row]
    assert any(cell.startswith("'=") for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)
    for text in (str(report), str(compare(folder, folder, max_increase=0))):
        assert "\x1b" not in text
        assert "[red]" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex is on PATH")
def test_latex_compiles(report, tmp_path):
    body = (
        report.render("latex")
        + renamed(report, "[*").render("latex")
        + latex_tables.inert("".join(latex_tables._ACCENTED))
    )
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source)
    arguments = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "-draftmode", "paper"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-800:]
