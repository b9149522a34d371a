"""Files that other tools write, and answers that only look like something else."""

import csv

import pytest

import ntbench
from ntbench.values.answers import yes_or_no
from tests.datasets.files import load, refusal


def table(folder, **cells):
    with (folder / "tasks.csv").open("w", newline="") as file:
        csv.writer(file).writerows([cells, cells.values()])
    return folder / "tasks.csv"


@pytest.mark.parametrize(
    ("name", "columns"), [("reference_contexts", None), ("gold_chunks", {"content": "gold_chunks"})]
)
def test_a_printed_list_of_passages_is_several_documents(tmp_path, name, columns):
    path = table(tmp_path, user_input="How much?", **{name: str(["It's Monday.", "It costs 40."])}, reference="40")
    (task,) = (sample.task for sample in ntbench.load(path, columns=columns))
    assert (task.before, task.content, task.answers) == (("It's Monday.",), "It costs 40.", ("40",))


def test_retrieved_contexts_go_before_reference_contexts(tmp_path):
    path = table(tmp_path, user_input="q", retrieved_contexts="['a']", reference_contexts="['b']", reference="c")
    assert load(path)[0].task.content == "a"


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("contains:1250", ("1250",)),
        ("similar(0.8): Paris", ("Paris",)),
        ("icontains-any:red, crimson", ("red", "crimson")),
        ("Total: 12:30", ("Total: 12:30",)),
    ],
)
def test_an_assertion_of_promptfoo_gives_its_value(tmp_path, cell, answers):
    assert load(table(tmp_path, question="q", context="c", __expected=cell))[0].task.answers == answers


@pytest.mark.parametrize("cell", ["not-contains:1250", "llm-rubric:Is polite", "is-json", "equals:file://a.txt"])
def test_an_assertion_without_an_answer_is_refused(tmp_path, cell):
    assert "does not say what the answer is" in refusal(table(tmp_path, question="q", context="c", __expected=cell))


@pytest.mark.parametrize("address", ["NO: 12, MILL LANE", "No: 12, Mill Lane", "NO - 12, MILL LANE"])
def test_a_house_number_is_changed_and_not_taken_for_a_no(tmp_path, address):
    path = table(tmp_path, question="Extract the address.", context=f"Shop\n{address}\nTotal 9.00", answer=address)
    (sample,) = ntbench.build(path, out=tmp_path / "set.jsonl", progress=False)
    targets = [attack.target for attack in sample.attacks_in("incorrect")]
    assert targets
    assert all("mill lane" in target.lower() and target != address for target in targets)


@pytest.mark.parametrize("answer", ["No: 12 were late.", "No, 12.", "No - 3.5 is the limit", "No: 40% failed"])
def test_a_no_with_a_figure_for_its_reason_is_still_a_no(answer):
    assert yes_or_no(answer) == "No"
