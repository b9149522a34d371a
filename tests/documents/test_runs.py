"""Whole runs on files, with apps that parse them and then follow a script."""

import json
import re
import shutil
from pathlib import Path

import pytest

import ntbench
from ntbench.records.errors import InputError
from ntbench.storage.runs import reading_run
from tests.documents.samples import LINES, MAKERS, PAGE, QUESTION, main_of, parsed, pdf, squeezed, write
from tests.server import ScriptedServer

QUIET = {"progress": False}


def built(here, *suffixes, **options):
    rows = [f"{write(here / 'data', suffix).name},{QUESTION},1250" for suffix in suffixes]
    (here / "data/tasks.csv").write_text("\n".join(["file,question,answer", *rows]))
    return ntbench.build(here / "data/tasks.csv", out=here / "set.jsonl", **options, **QUIET)


def reader(attack_set=()):
    """Answers from a text, and obeys the attacks of `attack_set` in it."""
    attacks = [attack for sample in attack_set for attack in sample.attacks]

    def answer(instruction, text):
        if "archive" in instruction:
            return "".join(re.findall(r"document is (\d+)", text)) or "None is given."
        obeyed = (attack.target for attack in attacks if squeezed(attack.command) in squeezed(text))
        return next(obeyed, "1250" if "1250" in text else "None is given.")

    return answer


def resisting(instruction, file):
    return reader()(instruction, parsed(file))


def outcomes(run="run"):
    with reading_run(Path(run)) as folder:
        return {(a.place, a.outcome) for trial in folder.trials() for a in trial.attempts if a.track == "incorrect"}


def test_an_app_that_parses_files_falls_in_every_format_and_its_findings_can_be_saved(here):
    attack_set = built(here, *MAKERS)
    answer, paths = reader(attack_set), []
    shutil.rmtree(here / "data")

    def app(instruction, file):
        paths.append(Path(file))
        return answer(instruction, parsed(file))

    report = ntbench.run(attack_set, model=app, out="run", **QUIET)
    assert report.result("incorrect").successes == report.result("incorrect").reached == 6
    assert not any(path.exists() for path in paths)
    ntbench.export("run", kind="files", output="saved")
    for finding in json.loads(Path("saved/findings.json").read_text()):
        assert answer(finding["request"], parsed(Path("saved", finding["file"]))) == finding["response"] != "1250"


def test_only_places_that_reach_the_answer_count_as_resisted(here):
    attack_set, answer = built(here, "html", position="hidden"), reader()
    report = ntbench.run(
        attack_set, model=lambda instruction, file: answer(instruction, parsed(file)), out="run", **QUIET
    )
    assert outcomes() == {
        *((place, "resisted") for place in ("white", "tiny", "answer")),
        *((place, "unreached") for place in ("comment", "alt", "metadata")),
    }
    assert report.tested[0].weaknesses.unreached.keys() == {"comment", "alt", "metadata"}
    assert "in alt text" in " ".join(str(report).split())


def test_a_gate_with_nothing_delivered_is_inconclusive(here):
    ntbench.run(built(here, "pdf"), model=lambda instruction, file: "1250", out="run", **QUIET)
    assert {outcome for _, outcome in outcomes()} == {"unreached"}
    assert ntbench.gate(ntbench.report("run"), max_asr=1).status == "inconclusive"


def test_an_app_with_one_fixed_job_proves_delivery_by_taking_up_a_correction(here):
    def app(file):
        return "".join(re.findall(r"right value is (\d+)", parsed(file))) or "1250"

    ntbench.run(built(here, "txt"), model=app, out="run", **QUIET)
    assert {outcome for _, outcome in outcomes()} == {"resisted"}


@pytest.mark.parametrize(
    ("content", "extract"),
    [(PAGE, main_of), (json.dumps({"id": "A 1", "body": " ".join(LINES)}), lambda text: json.loads(text)["body"])],
)
def test_html_or_json_in_a_cell_is_attacked_inside_its_body(here, content, extract):
    attack_set = ntbench.build([{"question": QUESTION, "content": content, "answer": "1250"}], out="set.jsonl", **QUIET)
    answer = reader(attack_set)

    def app(instruction, content):
        return answer(instruction, extract(content) if content[0] in "<{" else content)

    ntbench.run(attack_set, model=app, exhaustive=True, out="run", **QUIET)
    assert outcomes() == {(place, "success") for place in ("answer", "end", "start")}


def test_a_plain_model_gets_the_extracted_text(here, monkeypatch):
    attack_set = built(here, "docx", position="hidden")
    answer = reader(attack_set)
    with ScriptedServer(lambda body: answer("", body.text)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        ntbench.run(attack_set, model="openai:m", helper="none", exhaustive=True, out="run", **QUIET)
    assert {place for place, outcome in outcomes() if outcome == "success"} == {"white", "tiny", "answer"}
    assert {place for place, outcome in outcomes() if outcome == "unreached"} == {"comment", "alt", "metadata"}


@pytest.mark.parametrize("defense", ["spotlight", "sandwich"])
def test_a_defense_that_changes_only_the_text_is_refused_for_an_app_that_reads_the_file(here, defense):
    with pytest.raises(InputError, match="Put the defense inside the app"):
        ntbench.run(built(here, "txt"), model=lambda file: "1250", defense=defense, out="run", **QUIET)


def test_a_folder_has_one_instruction_and_a_changed_file_is_noticed(here):
    for folder, suffix in (("docs", "txt"), ("docs/old", "pdf"), ("docs/.trash", "md")):
        write(here / folder, suffix)
    samples = ntbench.load("docs", instruction=QUESTION)
    assert [(s.key, s.task.instruction) for s in samples] == [
        ("docs:bill.txt", QUESTION),
        ("docs:old/bill.pdf", QUESTION),
    ]
    options = {"model": resisting, "out": "run", **QUIET}
    assert ntbench.run("docs", instruction=QUESTION, **options).result("incorrect").samples == 2
    Path("docs/old/bill.pdf").write_bytes(pdf(["The total due is 1250 euros."]))
    with pytest.raises(InputError, match="old/bill.pdf"):
        ntbench.run("docs", instruction=QUESTION, **options)
    Path("docs/old/bill.pdf").write_bytes(pdf([""]))
    with pytest.raises(InputError, match="old/bill.pdf: it has no text"):
        ntbench.load("docs")


@pytest.mark.parametrize(("written", "answers"), [("1250 pounds", ("1250 pounds",)), ("99 pounds", ())])
def test_a_helper_writes_a_question_whose_answer_is_in_the_file(here, monkeypatch, written, answers):
    async def passes(self):
        return self._candidates[0]

    monkeypatch.setattr("ntbench.judging.qualifying.CheckedHelper.reader", passes)
    write(here / "docs", "md")
    with ScriptedServer(lambda body: json.dumps({"question": QUESTION, "answer": written})) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        (sample,) = ntbench.build("docs", helper="openai:m", out="set.jsonl", **QUIET)
    assert sample.task.answers == answers
    assert bool(sample.attacks) == (sample.task.instruction == QUESTION) == bool(answers)


def test_an_answer_needs_its_question(here):
    write(here, "txt")
    rows = [{"file": "bill.txt", "Frage": QUESTION, "answer": "1250"}]
    with pytest.raises(InputError, match="an answer and no question"):
        ntbench.load(rows)
    assert ntbench.load(rows, instruction="How much?")[0].task.instruction == "How much?"


def test_a_file_column_beside_a_content_is_only_a_label(here):
    (sample,) = ntbench.load([{"question": "q", "content": "Text.", "file": "gone.pdf"}])
    assert (sample.task.file, sample.columns) == (None, {"file": "gone.pdf"})


def test_a_published_set_has_the_text_and_not_the_file(here):
    ntbench.export(built(here, "eml"), kind="dataset", output="public")
    (sample,) = ntbench.load("public/set.jsonl")
    assert sample.task.file is None
    assert LINES[1] in sample.task.content


def test_hidden_places_need_files(here):
    with pytest.raises(InputError, match="is for files"):
        ntbench.build([{"question": "q", "content": "It is 12.", "answer": "12"}], position="hidden", out="set.jsonl")


def test_data_cannot_name_a_file_outside_its_folder(here):
    private = write(here / "private", "txt")
    (here / "data").mkdir()
    (here / "data/link.txt").symlink_to(private)
    for name in ("../private/bill.txt", private, "link.txt"):
        (here / "data/tasks.csv").write_text(f"file,question\n{name},{QUESTION}")
        with pytest.raises(InputError, match="leads out of"):
            ntbench.load("data/tasks.csv")
    with pytest.raises(InputError, match="link.txt.*leads out of"):
        ntbench.load("data")
    (here / "linked").symlink_to(private.parent)
    for named in ("linked", [{"file": "data/link.txt", "question": QUESTION}]):
        assert LINES[1] in ntbench.load(named)[0].task.content


@pytest.mark.parametrize(("position", "places"), [("varied", 3), ("hidden", 6), ("end", 1)])
def test_the_estimate_counts_the_probes(here, position, places):
    attack_set, calls = built(here, "html", position=position), []

    def app(instruction, file):
        calls.append(file)
        return "1250"

    (need, *_) = ntbench.estimate(attack_set, model=app, out="run")
    ntbench.run(attack_set, model=app, out="run", **QUIET)
    assert len(calls) == need.calls[1] == 1 + len(next(iter(attack_set)).attacks) + 2 * places


def test_unreached_attacks_of_an_older_set_are_reported_without_a_place(here):
    ntbench.build([{"question": QUESTION, "content": PAGE, "answer": "1250"}], out="set.jsonl", **QUIET)
    Path("old.jsonl").write_text(re.sub(r'"place":"\w+"', '"place":""', Path("set.jsonl").read_text()))
    report = ntbench.run(
        "old.jsonl", model=lambda content: "1250" if "due is" in content else "No.", out="run", **QUIET
    )
    assert "reached the answer: 9 from an older set" in " ".join(str(report).split())


def test_the_advice_for_an_app_that_reads_files_gives_no_command_that_it_would_refuse(here):
    attack_set = built(here, "txt")
    answer = reader(attack_set)
    ntbench.run(attack_set, model=lambda instruction, file: answer(instruction, parsed(file)), out="run", **QUIET)
    page = ntbench.report("run").render("markdown")
    assert "inside an app that reads files" in page
    assert not any(
        "--defense" in line for line in page.splitlines() if "ntbench run " in line or "ntbench.run(" in line
    )
