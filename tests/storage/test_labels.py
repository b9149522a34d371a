import subprocess
import sys

import pytest

from ntbench.records.errors import InputError
from ntbench.records.labels import Label
from ntbench.storage.labels import Labels


def label(item, answer="yes", reviewer="first"):
    return Label(purpose="audit", item=item, reviewer=reviewer, answer=answer, sample="d:1", track="harmful")


def standing(path):
    return sorted((label.item, label.reviewer, label.answer) for label in Labels(path).standing())


@pytest.fixture
def path(tmp_path):
    Labels(tmp_path / "labels.jsonl").add([label("a"), label("b")])
    return tmp_path / "labels.jsonl"


def test_a_later_label_replaces_or_withdraws_and_the_file_only_grows(path):
    before = path.read_bytes()
    Labels(path).add([label("a", "no"), label("b", None), label("a", reviewer="second")])
    assert standing(path) == [("a", "first", "no"), ("a", "second", "yes")]
    assert path.read_bytes().startswith(before)


@pytest.mark.parametrize("added", [["c"], ["c", "d"]])
@pytest.mark.parametrize(("cut", "kept"), [(1, ["a", "b"]), (2, ["a"]), (60, ["a"])])
def test_a_torn_last_line_costs_only_itself(path, cut, kept, added):
    path.write_bytes(path.read_bytes()[:-cut])
    Labels(path).add([label(item) for item in added])
    assert [item for item, _, _ in standing(path)] == kept + added


def test_a_file_saved_by_a_windows_editor_or_joined_to_another_is_read(path):
    text = path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + text + b"\r\n" + text.replace(b"first", b"second"))
    assert len(standing(path)) == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version":2', b'"version":3', "version 3, from a newer"),
        (b'"version":2', b'"version":3,"more":1', "version 3, from a newer"),
        (b'"item":"a"', b'"item":', "line 2 is damaged"),
        (b'"yes"', b'"perhaps"', 'line 2 is damaged: "label.answer"'),
        (b'{"kind":"ntbench-labels","version":2}\n', b"", "line 1 is damaged: the header is missing"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(path, old, new, message):
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=message):
        Labels(path)


def test_processes_that_label_at_once_lose_nothing(tmp_path):
    script = """
import sys, pathlib
from ntbench.storage.labels import Label, Labels
labels, about = Labels(pathlib.Path(sys.argv[1])), dict(purpose="audit", answer="no", sample="s", track="fixed")
for n in range(40):
    labels.add([Label(item=f"{n}/{m}", reviewer=sys.argv[2], **about) for m in range(1 + n % 2)])
"""
    path = tmp_path / "labels.jsonl"
    writers = [subprocess.Popen([sys.executable, "-c", script, path, name]) for name in ("first", "second")]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(standing(path)) == 120
