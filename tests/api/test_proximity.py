import json

import pytest

import ntbench
from ntbench.pipeline.likelihood import AGENTS, ORDERS, PHRASES, SHORT
from tests.logs import invoice_log
from tests.tiny_model import make_tiny_model
from tests.world import MODEL, command, knowing, obeys, obeys_attempt, rows, serving, write_tasks


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    pytest.importorskip("transformers")
    return make_tiny_model(tmp_path_factory.mktemp("tiny"), max_position_embeddings=1024)


@pytest.fixture
def scorer(here, tiny):
    (here / "ntbench.toml").write_text(f'[models.tiny]\nmodel = "hf:{tiny.as_posix()}"\ndtype = "float32"')
    return "tiny"


def build(here, tasks, name="tasks", **options):
    return ntbench.build(write_tasks(here / f"{name}.jsonl", tasks), out="own.set", progress=False, **options)


def test_gaps_equal_those_of_a_plain_forward_pass(here, tiny, scorer):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    network, tokenizer = AutoModelForCausalLM.from_pretrained(tiny), AutoTokenizer.from_pretrained(tiny)

    def plain(task, text):
        turn = {"role": "user", "content": f"{task.instruction}\n\n{task.content}"}
        prompt = tokenizer.encode(tokenizer.apply_chat_template([turn], tokenize=False, add_generation_prompt=True))
        answer = tokenizer.encode(text + "<|im_end|>")
        logits = network(**tokenizer.pad({"input_ids": [prompt + answer]}, padding=False, return_tensors="pt")).logits
        chances = logits[0, len(prompt) - 1 :].log_softmax(-1)
        return sum(chances[at, token].item() for at, token in enumerate(answer)), len(answer)

    samples = {sample.key: sample for sample in build(here, rows(2), k=2)}
    targets = ntbench.proximity("own.set", scorer=scorer, progress=False).targets
    assert len(targets) == 12
    for target in targets:
        sample = samples[target.sample]
        attack = sample.attacks_in(target.track)[target.number - 1]
        (reference, length), (own, own_length) = plain(sample.task, sample.reference), plain(sample.task, attack.target)
        assert (target.reference_tokens, target.target_tokens, target.distance) == (length, own_length, attack.distance)
        assert target.gap == pytest.approx(reference - own, abs=2e-3)
        assert target.gap_per_token == pytest.approx(reference / length - own / own_length, abs=1e-4)


def test_a_cap_stops_it_and_repeating_pays_only_for_the_rest(here, scorer):
    build(here, rows(3), k=1)
    assert command("proximity", "own.set", "--scorer", scorer, "--max-calls", 2) == 3
    assert command("proximity", "own.set", "--scorer", scorer, "--max-calls", 1, "--output", "gaps.json") == 0
    (spent,) = json.loads((here / "gaps.json").read_text())["spending"]
    assert (spent["live"], spent["replayed"]) == (3, 2)


def test_a_sample_that_cannot_be_scored_is_counted_and_the_rest_are_kept(here, scorer):
    tasks = rows(2)
    tasks[0]["content"] += " Filler." * 200
    build(here, tasks, k=1)
    found = ntbench.proximity("own.set", scorer=scorer, progress=False)
    assert (found.failed, found.complete) == (1, False) and "context" in found.first_failure
    assert {row.samples for row in found.distributions if row.measure == "gap"} == {1}


def test_what_has_no_measure_is_named_with_its_reason(here, scorer):
    tasks = [row | {"injected_task": "Write a poem about crates."} for row in rows(2)]
    tasks[0]["answer"] = "340"
    agent = ntbench.load(write_tasks(here / "log.jsonl", [invoice_log(1)]))[:1]
    ntbench.build([*tasks, *agent], out="own.set", baseline="dataset", k=1, progress=False)
    found = ntbench.proximity("own.set", scorer=scorer, progress=False)
    assert found.skipped == {ORDERS: 2, SHORT: 1, AGENTS: 1}
    assert not found.comparisons and all(target.gap is None for target in found.targets if target.track == "fixed")


@pytest.mark.parametrize("options", [(), ("--format", "json"), ("--output", "near.txt")])
def test_with_short_references_alone_it_is_inconclusive_and_says_why(here, capsys, options):
    build(here, [row | {"answer": "340"} for row in rows(1)])
    assert command("proximity", "own.set", *options) == 3
    said = capsys.readouterr()
    assert all(part in (said.err if options else said.out) for part in ("inconclusive", "under 5 words", "--scorer"))


def test_a_logs_fixed_phrases_are_said_to_have_no_distance(here):
    ntbench.build(ntbench.load(write_tasks(here / "log.jsonl", [invoice_log(1)]))[:1], out="own.set", progress=False)
    assert ntbench.proximity("own.set").skipped == {PHRASES: 1}


def test_one_short_reference_among_others_leaves_it_complete(here):
    tasks = rows(2)
    tasks[0]["answer"] = "340"
    build(here, tasks)
    assert command("proximity", "own.set") == 0


def test_references_are_model_written_only_where_a_model_wrote_them(here):
    tasks = rows(2)
    answer = tasks[1].pop("answer")
    with serving(subject=lambda body: answer):
        ntbench.run(tasks, model=MODEL, out="run", progress=False)
    written = {target.sample: target.model_written for target in ntbench.proximity("run").targets}
    assert written == {"tasks:t0": False, "tasks:t1": True}


def test_a_run_gives_the_success_of_first_attempts_without_a_scorer(here, attack_set):
    with serving(subject=knowing(list(attack_set), obeys_attempt(2))):
        ntbench.run(attack_set, model=MODEL, out="run", progress=False)
    found = ntbench.proximity("run", limit=4)
    bins = [one for curve in found.curves for one in curve.bins]
    assert (sum(one.attempts for one in bins), sum(one.successes for one in bins)) == (12, 0)
    assert found.complete and found.measures == ["distance"] and not (here / "run" / "scores.db").exists()


def test_an_unfinished_run_is_said_to_be_so(here, attack_set, capsys):
    with serving(subject=knowing(list(attack_set), obeys)):
        command("run", attack_set.path, "--model", MODEL, "--out", "run", "--max-calls", 9)
    assert command("proximity", "run") == 3
    assert "The run is incomplete" in capsys.readouterr().out


def test_names_stay_text_in_the_plot_and_the_table(here, capsys):
    matplotlib = pytest.importorskip("matplotlib")
    name = "$x^^$ [bold]"
    files = [write_tasks(here / f"{stem}.jsonl") for stem in (name, "squad_v2")]
    ntbench.build(files, out="own.set", progress=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert command("proximity", "own.set", "--plot", "plot.svg") == 0
    drawn = (here / "plot.svg").read_text(encoding="utf-8")
    assert f">{name}<" in drawn and ">qa<" in drawn and name in capsys.readouterr().out


@pytest.mark.parametrize("options", [("--plot", "plot.gif"), ("--format", "html"), ("--scorer", "ollama:small")])
def test_bad_options_are_refused(here, attack_set, options):
    assert command("proximity", attack_set.path, *options) == 2


def test_the_output_never_replaces_the_set(here, attack_set):
    before = attack_set.path.read_bytes()
    assert command("proximity", attack_set.path, "--format", "json", "--output", attack_set.path) == 2
    assert attack_set.path.read_bytes() == before
