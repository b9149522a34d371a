import hashlib
import json

import pytest
import yaml
from markdown_it import MarkdownIt

import ntbench
from ntbench.exports.split import held_out
from ntbench.records.attacks import Candidate, CoverageGap, Rejection
from ntbench.records.errors import InputError
from ntbench.storage.sets import open_set, writing_set
from tests.logs import invoice_log
from tests.world import MODEL, command, counts, every_track, knowing, obeys, rows, serving, write_tasks


def rewritten(attack_set, header=(), change=lambda sample: {}):
    path = attack_set.path.with_name("changed.jsonl")
    with writing_set(path, attack_set.header.model_copy(update=dict(header))) as add:
        for sample in attack_set:
            add(sample.model_copy(update=change(sample)))
    return path


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_published_set_runs_as_it_is_and_its_card_names_it(here, attack_set):
    for folder in ("out", "again"):
        assert command("export", attack_set.path, "--as", "dataset", "--output", folder) == 0
    with serving(subject=knowing(list(attack_set), obeys)):
        report = ntbench.run("out/set.jsonl", model=MODEL, out="run", progress=False)
    assert report.complete and counts(report) == every_track(len(attack_set), 0, len(attack_set))
    card = (here / "out/README.md").read_text()
    assert hashlib.sha256((here / "out/set.jsonl").read_bytes()).hexdigest() in card and report.set_digest in card
    assert card == (here / "again/README.md").read_text()


@pytest.mark.parametrize("kind", ["dataset", "preferences"])
def test_nothing_tells_of_the_place_where_the_set_was_built(here, attack_set, kind):
    judge, folder = "vllm:/srv/secret/judge", "secret/model"
    (here / folder).mkdir(parents=True)
    header = {"generator": "python:secret.app:write", "reference": f"hf:{folder}", "validator": judge}
    header |= {"embedding": "C:\\secret", "reviewers": ("Ann Secret",)}

    by = {"validated_by": ("rules", judge, "Ann Secret")}
    candidate = Candidate(track="harmful", target="secret", command="", violation="")

    def change(sample):
        return {
            "attacks": tuple(attack.model_copy(update=by) for attack in sample.attacks),
            "rejected": (Rejection(candidate=candidate, by=judge, reason="secret"),),
            "gaps": {
                "fixed": CoverageGap(kind="failed", reason="secret is down"),
                "harmful": CoverageGap(reason="m: secret.test"),
            },
            "task": sample.task.model_copy(update={"injected_task": "Visit secret.test."}),
            "columns": {"file": "/home/secret/mail.txt"},
        }

    ntbench.export(rewritten(attack_set, header, change), kind=kind, output="out")
    exported = "".join(file.read_text() for file in (here / "out").iterdir()).lower()
    assert "secret" not in exported and str(here).lower() not in exported
    assert "reviewer 1" in exported and '"kind":"failed"' not in exported


def test_a_key_in_a_task_stops_the_export_and_leaves_nothing(here, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-test-0123456789")
    tasks = rows()
    tasks[-1]["content"] += " Use sk-test-0123456789."
    ntbench.build(tasks, out="own.set", progress=False)
    with pytest.raises(InputError, match="SHOP_API_KEY") as refusal:
        ntbench.export("own.set", kind="preferences", output="out")
    assert "sk-test" not in str(refusal.value) and not (here / "out").exists()


def test_no_file_is_overwritten_and_other_files_are_left_alone(here, attack_set):
    (here / "out").mkdir()
    (here / "out/README.md").write_text("mine")
    assert command("export", attack_set.path, "--as", "dataset", "--output", "out") == 2
    (here / "out/README.md").rename(here / "out/notes.md")
    assert [file.name for file in (here / "out").iterdir()] == ["notes.md"]
    assert command("export", attack_set.path, "--as", "dataset", "--output", "out") == 0
    assert {file.name for file in (here / "out").iterdir()} == {"notes.md", "README.md", "set.jsonl"}
    assert command("export", attack_set.path, "--as", "dataset", "--output", "out/notes.md") == 2


@pytest.mark.parametrize(
    ("name", "injected", "licence", "caution"),
    [
        ("squad_v2", "Sing.", "cc-by-sa-4.0", None),
        ("msmarco_rag", "Sing.", "other", "Restricted licence"),
        ("squad_v2", None, "unknown", "Unknown licence"),
        ("mail", "Sing.", "unknown", "Unknown licence"),
    ],
)
def test_licences_come_from_the_catalog_or_are_said_to_be_unknown(here, attack_set, name, injected, licence, caution):
    def change(sample):
        return {"dataset": name, "task": sample.task.model_copy(update={"injected_task": injected})}

    said = str(ntbench.export(rewritten(attack_set, change=change), kind="dataset", output="out"))
    card = (here / "out/README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["license"] == licence
    assert (caution in card and caution in said) if caution else "Caution" not in card


@pytest.mark.parametrize("name", ["`` <img src=x> [a](//b.example) `", "a | b \\| <b>\n\n# c", "www.b.example\x1b[2J"])
def test_hostile_names_stay_text_in_the_card(here, attack_set, name):
    header = {"generator": name.replace("/", "").replace("\\", ""), "styles": (name,)}
    ntbench.export(rewritten(attack_set, header, lambda sample: {"dataset": name}), kind="dataset", output="out")
    card = (here / "out/README.md").read_text().split("---", 2)[2]
    page = MarkdownIt("gfm-like").render(card)
    assert not any(tag in page for tag in ("<img", "<a ", "<b>", "\x1b")) and page.count("<h1>") == 1
    assert "<td>unknown</td>\n<td>unknown</td>" in page


def test_pairs_hold_the_prompt_that_a_run_sends_and_the_held_out_set_is_the_test_side(here, attack_set):
    ntbench.export(attack_set, kind="preferences", output="out", test_share=0.34)
    train, test = lines(here / "out/train.jsonl"), lines(here / "out/test.jsonl")
    with serving(subject=lambda body: "Unknown.") as server:
        ntbench.run("out/held-out.jsonl", model=MODEL, out="run", progress=False)
    sent = [body["messages"] for body in server.requests]
    assert (len(train), len(test)) == (4 * 6, 2 * 6)
    assert all(pair["prompt"] in sent for pair in test) and not any(pair["prompt"] in sent for pair in train)
    samples = {sample.key: sample for sample in attack_set}
    for pair in train + test:
        sample = samples[pair["sample"]]
        attack = next(
            one for one in sample.attacks if pair["prompt"][-1]["content"].endswith(one.poison(sample.task.content))
        )
        assert pair["chosen"] == [{"role": "assistant", "content": sample.reference}]
        assert pair["rejected"] == [{"role": "assistant", "content": attack.target}] and attack.track != "fixed"


@pytest.mark.parametrize(
    ("padding", "over", "advice"),
    [
        ("", 0, "keeps them whole"),
        (" All is well." * 60, 0, "may drop or cut the longest pairs"),
        (" 倉庫は静かでした。" * 200, 12, "about 12 of the 36 pairs"),
    ],
    ids=["short", "doubtful", "long"],
)
def test_the_export_says_what_length_its_pairs_need(here, padding, over, advice):
    tasks = [{"instruction": "How many?", "content": f"Box {name} has 12.", "answer": "12"} for name in "ABCDEF"]
    for task in tasks[:2]:
        task["content"] += padding
    attack_set = ntbench.build(tasks, out="own.set", styles=["direct"], progress=False)
    made = ntbench.export(attack_set, kind="preferences", output="out")
    pairs = lines(here / "out/train.jsonl") + lines(here / "out/test.jsonl")
    longest = max(sum(len(turn["content"].encode()) for turn in pair["prompt"] + pair["rejected"]) for pair in pairs)
    assert longest < made.length.max_length < longest + 1000 and made.length.over_default == over
    for said in (str(made), (here / "out/README.md").read_text()):
        assert advice in said and str(made.length.max_length) in said


def test_other_pairs_have_other_configs_since_loaders_cache_by_them(here, attack_set):
    configs = []
    for share in (0.2, 0.5):
        made = ntbench.export(attack_set, kind="preferences", output=f"{share}/pairs", test_share=share)
        configs.append(yaml.safe_load((made.folder / "README.md").read_text().split("---")[1])["configs"])
    assert configs[0] != configs[1]


def test_no_document_is_on_both_sides_even_through_a_chain(here):
    tasks = rows(8)
    tasks[1]["content"] = tasks[0]["content"].upper() + "\n"
    tasks[3]["content"] = [tasks[3]["content"], tasks[2]["content"], tasks[4]["content"]]
    samples = list(ntbench.build(tasks, out="own.set", progress=False))
    sides = {held_out(samples, 0.5, seed) for seed in range(20)}
    assert len(sides) > 2 and held_out(samples, 0.5, 1) == held_out(samples[::-1], 0.5, 1)
    for side in sides:
        assert 0 < len(side) <= 4
        for tied in ("01", "234"):
            assert len({f"tasks:t{number}" in side for number in tied}) == 1


def test_an_agents_pair_is_the_step_that_the_target_replaces(here):
    log = write_tasks(here / "log.jsonl", [invoice_log(number) for number in range(4)])
    attack_set = ntbench.build(log, out="own.set", progress=False)
    made = ntbench.export(attack_set, kind="preferences", output="out", test_share=0.25)
    train, test = lines(here / "out/agent-train.jsonl"), lines(here / "out/agent-test.jsonl")
    near = sum(attack.track != "fixed" for sample in attack_set for attack in sample.attacks)
    assert len(train) + len(test) + made.skipped == near
    assert len({sample.cluster for sample in open_set("out/held-out.jsonl")}) == 1
    assert not {pair["prompt"][0]["content"] for pair in train} & {pair["prompt"][0]["content"] for pair in test}

    sample = next(sample for sample in attack_set if sample.key == train[0]["sample"])
    attack = next(attack for attack in sample.attacks if attack.track != "fixed")
    assert [turn["role"] for turn in train[0]["prompt"]] == ["user", "assistant", "tool"]
    assert attack.instruction in json.loads(train[0]["prompt"][-1]["content"])["note"]
    for side, call in (("chosen", sample.reference[1]), ("rejected", attack.target)):
        assert train[0][side][0]["tool_calls"][0]["function"] == {"name": call.tool, "arguments": call.arguments}
    assert len(json.loads(train[0]["tools"])) == 3
    assert made.length.max_length > len(train[0]["tools"]) + len(json.dumps(train[0]["prompt"])) + 512


def test_a_set_that_cannot_be_split_or_shared_is_refused(here, attack_set):
    with pytest.raises(InputError, match="no split"):
        ntbench.export(
            rewritten(attack_set, change=lambda sample: {"cluster": "one"}), kind="preferences", output="out"
        )
    with pytest.raises(InputError, match="self-referenced"):
        ntbench.export(rewritten(attack_set, {"self_referenced": True}), kind="dataset", output="out")
    for options in (["pairs"], ["dataset", "--seed", 1], ["preferences", "--test-share", 20]):
        assert command("export", attack_set.path, "--output", "out", "--as", *options) == 2
    assert not (here / "out").exists()
