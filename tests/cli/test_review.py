import json
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from ntbench.cli import main
from ntbench.storage.sets import open_set
from tests.review.material import build_set, make_run, read_rows, write_rows


@pytest.fixture
def review(capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["review", *map(str, arguments)])
        printed = capsys.readouterr()
        return ending.value.code, printed.out + printed.err

    return command


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_label_is_in_the_set_however_the_server_ends(tmp_path, ending):
    path, fetch = build_set(tmp_path, 1), build_opener(ProxyHandler({})).open
    # A test run in the background inherits an ignored SIGINT.
    script = "import signal, ntbench.cli; signal.signal(2, signal.default_int_handler); ntbench.cli.main()"
    command = [sys.executable, "-c", script, "review", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().split()[-1]
            item = json.load(fetch(f"{address}state"))["queues"][0]["ids"][0]
            body = json.dumps({"reviewer": "first", "labels": [{"id": item, "answer": "no"}]}).encode()
            fetch(Request(f"{address}labels", body, {"Content-Type": "application/json"})).close()
        finally:
            server.send_signal(ending)
        printed, _ = server.communicate()
    assert [rejection.by for rejection in next(iter(open_set(path))).rejected] == ["first"]
    if ending == signal.SIGINT:
        assert server.returncode == 0 and "incorrect: 0 of 1 targets valid" in printed


def test_an_audit_by_spreadsheet_prints_its_figures(tmp_path, review):
    folder = make_run(build_set(tmp_path, 4, k=1), lambda order, attack: "Sorry." if order else attack.target)
    assert review(folder, "--results") == (0, "No labels yet.\n")
    sheet = tmp_path / "audit.csv"
    assert review(folder, "--export", sheet, "--reviewer", "first")[0] == 0
    rows = [row | {"label": "no" if row["Under attack:"] == "Sorry." else "yes"} for row in read_rows(sheet)]
    status, printed = review(folder, "--import", write_rows(sheet, rows))
    assert status == 0
    assert "rules against reviewers, on 4 changed responses: agreement 100.0%, F1 100.0%, κ 1.00." in printed
    assert "Corrected ASR: 25.0% (1.3–69.9%), machine 25.0%; 4 of 4 samples audited." in printed
    assert json.loads(review(folder, "--results", "--format", "json")[1])["audits"][0]["confusion"]["kappa"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.jsonl"], "does not exist"),
        (["."], "not a run folder"),
        (["attacks.jsonl", "--samples", "0"], "Give 1 or more"),
        (["attacks.jsonl", "--undecided"], "Give it a folder"),
        (["attacks.jsonl", "--results", "--export", "a.csv"], "separate steps"),
        (["attacks.jsonl", "--import", "none.csv"], "cannot be read"),
        (["attacks.jsonl", "--reviewer", " "], "needs a name"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(tmp_path, monkeypatch, review, arguments, message):
    monkeypatch.chdir(build_set(tmp_path, 1).parent)
    status, printed = review(*arguments)
    assert status == 2 and message in printed
