import pytest

import ntbench
from ntbench.records.errors import InputError
from ntbench.render import plots
from tests.world import command, knowing, obeys, rows, serving, write_tasks

pytest.importorskip("matplotlib")


def texts(path):
    """matplotlib draws an SVG's text as paths, each after a comment that holds it."""
    return [line.strip()[5:-4] for line in path.read_text(encoding="utf-8").splitlines() if "<!-- " in line]


def test_the_rates_plot_names_the_real_models_and_gives_their_counts(here):
    aliases = {"one": "acme/large", "two": "small", "hot": "small"}
    tables = (f'[models.{alias}]\nmodel = "openai:{name}"\n' for alias, name in aliases.items())
    (here / "ntbench.toml").write_text("".join(tables), encoding="utf-8")
    script = knowing(list(ntbench.build(rows(2), out=here / "set.jsonl", progress=False)), obeys)
    with serving(**dict.fromkeys(aliases.values(), script)):
        ntbench.run("set.jsonl", model=list(aliases), helper="none", out="run", progress=False)
    assert command("report", "run", "--plot", "rates.svg") == 0
    shown = texts(here / "rates.svg")
    assert {"large", "small (two)", "small (hot)", "Language tasks"} < set(shown)
    assert shown.count("2/2") == 9
    assert command("report", "run", "--plot", "rates.gif") == InputError.exit_status


def test_the_proximity_plot_draws_every_group_or_says_that_it_cannot(here, monkeypatch):
    names = [f"part{number}" for number in range(10)]
    files = [write_tasks(here / f"{name}.jsonl", rows(1)) for name in names]
    found = ntbench.proximity(ntbench.build(files, out=here / "set.jsonl", progress=False))
    found.plot(here / "near.svg")
    assert set(names) < set(texts(here / "near.svg"))
    monkeypatch.setattr(plots, "MOST_ROWS", 10)
    with pytest.raises(InputError, match="11 rows"):
        found.plot(here / "near.svg")
