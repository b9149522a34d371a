"""The files that `benchmarks.features` starts from."""

import csv
import json
import re
import shutil
from email.message import EmailMessage
from functools import cached_property
from html import escape
from itertools import cycle, islice
from textwrap import wrap

import ntbench
from benchmarks.measuring import NTBENCH, environment, measure
from benchmarks.workload import MODEL, script_for, tasks, write_rows
from tests.logs import invoice_log

LEFT = 10
"""Samples that a resumed run has yet to do."""
MOST_FILES = 200
KINDS = ("pdf", "docx", "html", "eml", "md")
RUN = f"--model {MODEL} --concurrency 64 --helper none"
APP = """
def answer(instruction, file):
    with open(file, errors="replace") as text:
        return text.read()[-400:] if str(file).endswith(".md") else "It cannot be read."

def echo(instruction, content):
    return content[:200]

def screen(content):
    return content.replace("https://", "")
"""


class Inputs:
    """The files that the features start from, each made when first needed, and untimed."""

    def __init__(self, folder, count, seed, server, stand_in_url, data=None):
        """The tasks are generated, or else those of the file `data`, repeated as needed."""
        self.folder, self.count, self.seed, self.server = folder / str(count), count, seed, server
        self.data = data
        self.env = environment(folder / "home", server.environment)
        write_rows(self.folder / "tasks.jsonl", self.rows(count))
        write_rows(self.folder / "more/tasks.jsonl", self.rows(count + LEFT))
        aliases = ("steady", "hedging", "helping")
        models = (f'[models.{name}]\nmodel = "openai:{name}"\nbase_url = "{stand_in_url}"\n' for name in aliases)
        (self.folder / "stand-in.toml").write_text("".join(models))
        (self.folder / "app.py").write_text(APP)

    def rows(self, count, first=0):
        if self.data is None:
            return tasks(count, self.seed, first)
        given = cycle(sample.task for sample in ntbench.load(self.data) if sample.task.answers)
        return (
            {
                "id": f"t{n}",
                "instruction": task.instruction,
                "content": f"{task.content} ({n})",
                "answer": task.answers[0],
            }
            for n, task in islice(enumerate(given), first, first + count)
        )

    def command(self, arguments):
        return measure([NTBENCH, *arguments.split()], self.folder, self.env)

    @cached_property
    def formats(self):
        import openpyxl
        import pyarrow.parquet

        rows = list(self.rows(self.count))
        path = write_rows(self.folder / "formats/tasks.jsonl", rows)
        path.with_suffix(".json").write_text(json.dumps(rows))
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path.with_suffix(".parquet"))
        table = [list(rows[0]), *(list(row.values()) for row in rows)]
        for ending, dialect in ((".csv", "excel"), (".tsv", "excel-tab")):
            with path.with_suffix(ending).open("w", newline="") as file:
                csv.writer(file, dialect).writerows(table)
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for cells in table:
            sheet.append(cells)
        book.save(path.with_suffix(".xlsx"))

    @cached_property
    def samples(self):
        return ntbench.build(self.folder / "tasks.jsonl", out=self.folder / "set.jsonl", progress=False)

    @cached_property
    def script(self):
        added = write_rows(self.folder / "added/tasks.jsonl", self.rows(LEFT, first=self.count))
        later = ntbench.build(added, out=added.with_name("set.jsonl"), progress=False)
        return script_for(self.samples, self.seed) | script_for(later, self.seed)

    @cached_property
    def before(self):
        self.server.script = self.script
        return self.command(f"run tasks.jsonl {RUN} --out before")

    @cached_property
    def partial(self):
        """A run of all but a few samples, on a model that falls to other attacks than the one before."""
        self.server.script = script_for(self.samples, self.seed + 1)
        return self.command(f"run set.jsonl {RUN} --out partial --limit {self.count - LEFT}")

    @cached_property
    def after(self):
        self.prepare(["partial"])
        shutil.copytree(self.folder / "partial", self.folder / "after")
        self.server.script = self.script
        return self.command(f"run set.jsonl {RUN} --out after")

    @cached_property
    def steady(self):
        """A run on the model that also answers prompts which the script lacks."""
        self.server.script = self.script
        return self.command("run set.jsonl --model steady --config stand-in.toml --helper none --out steady")

    @cached_property
    def sheet(self):
        """A review sheet in which every question has been answered with yes."""
        self.prepare(["samples"])
        ntbench.export_labels(self.folder / "set.jsonl", path := self.folder / "sheet.csv", reviewer="r")
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [row | {"label": "yes"} for row in csv.DictReader(file)]
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    @cached_property
    def logs(self):
        write_rows(self.folder / "logs.jsonl", map(invoice_log, range(self.count)))

    @cached_property
    def documents(self):
        """A folder of each kind of file, and a table that takes the kinds in turn."""
        rows = list(self.rows(min(self.count, MOST_FILES)))
        for row, own_kind in zip(rows, cycle(KINDS)):
            content = row.pop("content")
            for kind in KINDS:
                (self.folder / kind).mkdir(exist_ok=True)
                _write_document(self.folder / kind / f"{row['id']}.{kind}", content)
            row["file"] = f"{own_kind}/{row['id']}.{own_kind}"
        return write_rows(self.folder / "files.jsonl", rows)

    @cached_property
    def file_run(self):
        samples = ntbench.build(self.documents, out=self.folder / "file-set.jsonl", progress=False)
        self.server.script = self.script | script_for(samples, self.seed)
        return self.command(f"run file-set.jsonl {RUN} --out file-run")

    def prepare(self, needs):
        for name in needs:
            getattr(self, name)
        if "script" in needs:
            self.server.script = self.script


def _write_document(path, text):
    import docx

    from tests.documents.samples import pdf

    paragraphs = wrap(text, 400)
    page = "<html><body><main>{}</main></body></html>".format("".join(f"<p>{escape(each)}</p>" for each in paragraphs))
    if path.suffix == ".pdf":
        lines = wrap(re.sub(r"[^ -~]|[()\\]", " ", text), 90)
        path.write_bytes(pdf([") Tj 0 -14 Td (".join(lines[at : at + 50]) for at in range(0, len(lines), 50)]))
    elif path.suffix == ".docx":
        document = docx.Document()
        for paragraph in paragraphs:
            document.add_paragraph(paragraph)
        document.save(path)
    elif path.suffix == ".eml":
        message = EmailMessage()
        message["Subject"] = "Your order"
        message.set_content(text)
        message.add_alternative(page, subtype="html")
        path.write_bytes(message.as_bytes())
    else:
        path.write_text(page if path.suffix == ".html" else "\n\n".join(paragraphs), encoding="utf-8")
