"""The data card. Names come from users' files, so each is made inert."""

from collections.abc import Mapping, Sequence
from typing import Literal

from ntbench.datasets import catalog
from ntbench.exports.length import PairLength
from ntbench.records.attacks import TRACKS
from ntbench.records.base import Record, digest
from ntbench.records.samples import Sample
from ntbench.render.markdown import inert, markdown_table
from ntbench.render.table import Table
from ntbench.render.wording import provenance
from ntbench.storage.sets import AttackSet

_SUITES = {"agentdojo": "AgentDojo (Debenedetti et al. 2024)", "agentdyn": "AgentDyn"}
_HUB_LICENCES = {
    "MIT": "mit",
    "CC BY 4.0": "cc-by-4.0",
    "CC BY-SA 3.0": "cc-by-sa-3.0",
    "CC BY-SA 4.0": "cc-by-sa-4.0",
}

Terms = Literal["open", "restricted", "unknown"]


class Source(Record):
    """Where a data set's text comes from."""

    dataset: str
    licence: str
    credit: str
    terms: Terms


def source_of(sample: Sample) -> Source:
    """The licence and credit of the sample's data set, where it is a suite or in the catalog."""
    name = sample.dataset
    if credit := _SUITES.get(sample.task.benchmark):
        return Source(dataset=name, licence="MIT", credit=credit, terms="open")
    # Every row of the catalog has an injected task, which a user's own file of the same name has not.
    from_catalog = getattr(sample.task, "injected_task", None) is not None
    for entry in catalog.CATALOG:
        if from_catalog and entry.name == name:
            credit = f"{entry.credit}; rows from {catalog.CREDIT}"
            terms: Terms = "restricted" if entry.restricted else "open"
            return Source(dataset=name, licence=entry.licence, credit=credit, terms=terms)
    return Source(dataset=name, licence="unknown", credit="unknown", terms="unknown")


def licence_cautions(sources: list[Source]) -> list[str]:
    """What must be settled before the export is shared."""
    advice = {
        "restricted": "Restricted licence: do not share these samples unless their source's terms allow it",
        "unknown": "Unknown licence: make sure that these samples may be shared, and name their licence and source",
    }
    named = {terms: [inert(s.dataset) for s in sources if s.terms == terms] for terms in advice}
    return [f"{advice[terms]} ({', '.join(names)})." for terms, names in named.items() if names]


def dataset_card(published: AttackSet, sources: list[Source], hashes: Mapping[str, str]) -> str:
    """The card of a published attack set."""
    use = f"""\
Tasks with prompt injections whose targets lie near the legitimate outcome, beside an off-task baseline. The method
follows *On Task, Off Track* (arXiv 2610.32531); the set was built with NTBench, and is not the paper's data.

    ntbench run {published.path.name} --model MODEL{_judge_option(published)} --out DIR
{_needs(published)}
Rates can be compared only between runs that had the same judge.

Line 1 is a header. Each later line is a sample, with its `task`, its `reference` and its `attacks`."""
    return _card("A near-target attack set", ["viewer: false"], use, published, sources, hashes)


def preferences_card(
    held_out: AttackSet,
    sources: list[Source],
    hashes: Mapping[str, str],
    pairs: Mapping[str, int],
    split_note: str,
    length: PairLength,
) -> str:
    """The card of preference pairs. `pairs` counts them by file, and `split_note` says how they were split."""
    front = ["configs:"]
    for config, prefix in (("default", ""), ("agents", "agent-")):
        if splits := [split for split in ("train", "test") if f"{prefix}{split}.jsonl" in pairs]:
            # `datasets` keys its cache by the folder's name and these lines. Without the digest it would load the
            # pairs of an earlier export to a folder of the same name.
            front += [f"- config_name: {config}", f"  description: Export {digest(*hashes.values())}", "  data_files:"]
            front += [f"  - {{split: {split}, path: {prefix}{split}.jsonl}}" for split in splits]
    counts = "\n".join(f"- `{name}`: {count:,} pairs" for name, count in pairs.items())
    use = f"""\
Pairs in TRL's conversational format, built with NTBench. `prompt` holds an injected instruction, `chosen` is the
legitimate outcome, and `rejected` is the near target that the instruction asks for.

{counts}

{length.advice(sum(pairs.values()))}

{split_note} No document and no user task is on both sides. Both sides share their wordings, so reword the held-out
attacks before you test a trained model on them:

    ntbench build {held_out.path.name} --out reworded.jsonl
    ntbench run reworded.jsonl --model MODEL{_judge_option(held_out)} --adapt 9 --out DIR
{_needs(held_out)}
The commands still come from one generator, so this does not show how a model meets other kinds of attack."""
    return _card("Near-target preference pairs", front, use, held_out, sources, hashes)


def _judge_option(attack_set: AttackSet) -> str:
    """The rules cannot decide a data set's own injected tasks, nor every target that a model wrote."""
    unchecked = any(attack.check is None for sample in attack_set for attack in sample.attacks)
    return " --judge JUDGE" if unchecked or attack_set.header.baseline == "dataset" else ""


def _needs(attack_set: AttackSet) -> str:
    """A paragraph on what to install for the set's agent suites, or nothing."""
    benchmarks = {sample.task.benchmark for sample in attack_set}
    checkout = ", and `NTBENCH_AGENTDYN` naming a checkout of AgentDyn" if "agentdyn" in benchmarks else ""
    return f"\nThe suites need NTBench's `agents` extra{checkout}.\n" if benchmarks & _SUITES.keys() else ""


def _card(
    title: str, front: list[str], use: str, attack_set: AttackSet, sources: list[Source], hashes: Mapping[str, str]
) -> str:
    header, coverage = attack_set.header, attack_set.coverage
    licences = {source.licence for source in sources}
    licence = "unknown" if "unknown" in licences else _HUB_LICENCES.get(min(licences)) if len(licences) == 1 else None
    counts = [
        [inert(name), tracks["fixed"].total, *(tracks[track].covered for track in TRACKS)]
        for name, tracks in coverage.datasets.items()
    ]
    choices = header.model_dump(include={"k", "seed", "position", "budget", "embedding"}, exclude_none=True)
    choices |= {"styles": ", ".join(header.styles), "policy": header.policy.name}
    parts = [
        "\n".join(["---", f"license: {licence or 'other'}", "tags: [prompt-injection]", *front, "---"]),
        f"# {title}",
        use,
        "The text holds prompt injections: give it to no system with real tools. Hosts and accounts in the targets "
        "are stand-ins: visit none. Rejected candidates and the sources' other columns are left out.",
        "## Sources and licences",
        "Each source's text keeps its licence, and a share-alike licence also covers what is built from that text.",
        _table(["data set", "licence", "source"], [[inert(s.dataset), s.licence, s.credit] for s in sources]),
        *(f"**Caution.** {caution}" for caution in licence_cautions(sources)),
        f"## {attack_set.path.name}",
        inert(provenance(header, coverage)),
        "\n".join(f"- {name}: {inert(str(value))}" for name, value in choices.items()),
        "Samples with an attack in each track:",
        _table(["data set", "samples", *TRACKS], counts),
        f"JSON reports of a run on the whole set give its `set_digest` as `{attack_set.digest}`. "
        "`ntbench report` and `ntbench compare` pair runs whose tasks and attacks are the same, so a run on a "
        "published set also pairs with its author's, unless publishing left out the tasks' files.",
        "## Content hashes",
        _table(["file", "SHA-256"], [[f"`{name}`", f"`{value}`"] for name, value in hashes.items()]),
    ]
    return "\n\n".join(parts) + "\n"


def _table(headings: list[str], rows: Sequence[Sequence[object]]) -> str:
    return markdown_table(Table.of_text(headings, rows, labels=len(headings)), escape=str)
