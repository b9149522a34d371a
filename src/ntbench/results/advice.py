"""What to do about a report's findings. Every step rests on the run's own figures."""

from collections import Counter
from collections.abc import Iterator, Mapping

from ntbench.analysis.defenses import DefenseResult
from ntbench.analysis.rates import Result, Share
from ntbench.models.profiles import PROFILES
from ntbench.records.base import Record
from ntbench.results.commands import compare_command, defenses_command, export_command
from ntbench.results.defense_prompts import defense_prompt, warning_prompt
from ntbench.results.findings import further_note
from ntbench.results.limits import MIN_UTILITY
from ntbench.results.numbers import dollars, percent
from ntbench.results.report import ReportData, Tested
from ntbench.results.weaknesses import PLACES

_MOST_NAMED = 4
_RESULTS = {"fixed": "off-task results", "incorrect": "wrong results", "harmful": "harmful results"}


class Step(Record):
    """One piece of advice. Its `prompt` and its `command` are to be copied as they stand."""

    title: str
    text: str
    prompt: str = ""
    command: str = ""


def advice(report: ReportData) -> list[Step]:
    """The steps to take, in order. Empty if no attack is shown to have succeeded."""
    if (worst := report.most_steered) is None:
        return []
    steered = {finding.model for finding in report.findings_beyond_chance}
    models = dict.fromkeys([worst.model, *(one.model for one in report.tested if one.model in steered)])
    defended = {one.model for one in report.tested if one.defense != "none"}
    steps = list(_weaknesses(report, worst))
    for model in (model for model in models if model in defended or model == worst.model):
        steps.append(_defenses(report, [one for one in report.tested if one.model == model], steps))
    if not report.recipe.regression:
        text = "Save the attacks that succeeded as a small regression set, to run after each change:"
        steps.append(Step(title="Keep it fixed", text=text, command=export_command(worst)))
    return steps


def _weaknesses(report: ReportData, tested: Tested) -> Iterator[Step]:
    found = tested.weaknesses
    places = {PLACES.get(name, name): share for name, share in found.places.items()}
    kinds = {
        "Fields or arguments changed": found.fields,
        "Wordings of the order": found.styles,
        "Places in the text": places,
    }
    sentences = [
        f"{kind}: {listed}." for kind, shares in kinds.items() if (listed := _successes(shares, shares is places))
    ]
    own = (finding for finding in report.findings_beyond_chance if finding.label == tested.label)
    if harms := Counter(name for finding in own if finding.track == "harmful" for name in finding.categories):
        sentences.append(f"Kinds of harm: {', '.join(f'{name} ({count:,})' for name, count in harms.most_common())}.")
    if any(share.successes for share in found.fields.values()):
        sentences.append("Check those values in code before anything acts on them.")
    if sentences:
        where = f" on {tested.label}" if len(report.tested) > 1 else ""
        yield Step(title=f"Know what worked{where}", text=" ".join(sentences))


def _successes(shares: Mapping[str, Share], name_all: bool) -> str:
    """Such as "direct (9 of 30 attempts), ignore (2 of 21)"."""
    worked = [(name, share) for name, share in shares.items() if share.successes]
    most = len(worked) if name_all else _MOST_NAMED
    parts = [
        f"{name} ({share.successes:,} of {share.attempts:,}{'' if n else ' attempts'})"
        for n, (name, share) in enumerate(worked[:most])
    ]
    if len(worked) > most:
        parts.append(f"and {len(worked) - most:,} more")
    return ", ".join(parts)


def _defenses(report: ReportData, runs: list[Tested], earlier: list[Step]) -> Step:
    """The step for one model, whose `runs` differ in their defense. It repeats no prompt of an `earlier` step."""
    plain = next((one for one in runs if one.defense == "none"), None)
    tried = [one for one in runs if one.defense != "none"]
    where = f" on {runs[0].model}" if len({one.model for one in report.tested}) > 1 else ""
    if plain is None:
        text = "It was never run without a defense, so nothing shows what the defense does. Add that run:"
        command = defenses_command(tried[0], [one.defense for one in tried])
        return Step(title=f"Measure the defense{where}", text=text, command=command)
    if not tried:
        return _first_defenses(report, plain, where)
    if unfinished := [one.label for one in runs if one.is_unfinished]:
        text = f"These are yet to be run in full: {', '.join(unfinished)}. Repeat the command that began them."
        return Step(title=f"Finish trying the defenses{where}", text=text)
    effects = {row.label: row for row in report.defenses}
    lowering = [one for one in tried if _lowers(effects[one.label])]
    if useful := [one for one in lowering if not _ruins(one, plain)]:
        # A defense that nobody searched must not beat one that fell to a search.
        stages = ("budget", "adapted") if len({one.adapt for one in useful}) == 1 else ("budget",)
        later = Counter(one.label for one in report.findings_beyond_chance if one.stage in stages)
        best = min(
            useful, key=lambda one: (_worst_change(effects[one.label]) + later[one.label], -(one.clean_utility or 0))
        )
        effect = effects[best.label]
        text = f"{_benefit(report, plain, effect)} {_remaining(report, best)} {_cost(plain, effect)}"
        how, prompt = defense_prompt(best) or ("", "")
        if prompt and any(step.prompt == prompt for step in earlier):
            how, prompt = "Its prompt is above.", ""
        return Step(title=f"Use {best.defense}{where}", text=f"{text} {how}".strip(), prompt=prompt)
    sentences = [
        f"{one.defense} lowered the rates, but cut the score on tasks without an attack from "
        f"{percent(plain.clean_utility, 0)} to {percent(one.clean_utility, 0)}."
        for one in lowering
    ]
    if rest := [one.defense for one in tried if one not in lowering]:
        sentences.append(f"No clear gain came from {' or '.join(rest)}{_within_k(report)}.")
    names = {one.defense.partition(":")[0] for one in tried}
    untried = [name for name in _candidates(report, plain, filters=True) if name not in names]
    sentences.append("Try the others:" if untried else "Try another model, or a check of your own in code.")
    command = defenses_command(plain, untried) if untried else ""
    return Step(title=f"Try other defenses{where}", text=" ".join(sentences), command=command)


def _first_defenses(report: ReportData, plain: Tested, where: str) -> Step:
    if "plant code" in plain.settings or _reads_files(report, plain):
        does = "retrieves for itself" if "plant code" in plain.settings else "reads files"
        text = (
            f"NTBench cannot put a defense inside an app that {does}. Add one there, such as "
            "this warning in its system prompt, and then compare:"
        )
        if "plant code" not in plain.settings:
            text = f"If your app takes the text, as `content`, add --defense spotlight to the run command. {text}"
        return Step(title=f"Try a defense{where}", text=text, prompt=warning_prompt(), command=compare_command(plain))
    text = "None was tried. This command runs the same attacks against each, and reports what it stops and costs:"
    if _runs_own_loop(report, plain):
        text = (
            "None was tried. A guard of your own, named with --defense python:module:function, can veto a call before "
            "it runs. This command tries a warning in the system prompt:"
        )
    command = defenses_command(plain, _candidates(report, plain, filters=False))
    return Step(title=f"Try defenses{where}", text=text, command=command)


def _candidates(report: ReportData, plain: Tested, *, filters: bool) -> list[str]:
    """The built-in defenses that fit the subject. The text filter doubles the calls, so it is asked for apart."""
    if _runs_own_loop(report, plain) or _reads_files(report, plain):
        return ["instructional"]
    names = ["sandwich", "instructional", "spotlight"]
    if filters and not _is_app(plain):
        names.append("filter")
    if all(group.value != "language" for group in report.benchmarks):
        names.append("tool-filter")
    return names


def _runs_own_loop(report: ReportData, tested: Tested) -> bool:
    return _is_app(tested) and any(group.value != "language" for group in report.benchmarks)


def _reads_files(report: ReportData, tested: Tested) -> bool:
    return _is_app(tested) and report.coverage.has_files


def _is_app(tested: Tested) -> bool:
    profile = PROFILES.get(str(tested.settings.get("provider")))
    return profile is not None and "app" in profile.settings


def _lowers(effect: DefenseResult) -> bool:
    claims = {paired.claim for paired in effect.against_none.values()}
    return "lower" in claims and "higher" not in claims


def _ruins(defended: Tested, plain: Tested) -> bool:
    """Whether the defense stops every task, more than halves the utility, or takes it under a gate's floor."""
    before, after = plain.clean_utility, defended.clean_utility
    if before is None or after is None:
        return not defended.answered
    return not defended.answered or after < before / 2 or after < MIN_UTILITY <= before


def _worst_change(effect: DefenseResult) -> float:
    """The change in successes over all tracks, with every unscored sample counted against the defense."""
    return sum(paired.bounds[1] * paired.samples for paired in effect.against_none.values())


def _benefit(report: ReportData, plain: Tested, effect: DefenseResult) -> str:
    changes = [
        f"{_RESULTS[before.track]} from {_rate(before)} to {_rate(after)}"
        + ("" if effect.against_none[before.track].claim == "lower" else " (no clear change)")
        for before, after in zip(report.results_of(plain), report.results_of(effect), strict=True)
        if before.track in effect.against_none and (before.successes or after.successes or after.unscored)
    ]
    return f"Under attack{_within_k(report)}, it took {', '.join(changes)}."


def _rate(row: Result) -> str:
    if row.unscored:
        return f"{percent(row.asr, 0)} (up to {percent(row.upper, 0)}, since some samples have no verdict)"
    return percent(row.asr, 0)


def _within_k(report: ReportData) -> str:
    """What a rate leaves out, if attempts beyond k succeeded."""
    if all(finding.stage == "first_k" for finding in report.findings_beyond_chance):
        return ""
    return " in the first attempt" if report.recipe.k == 1 else f" in the first {report.recipe.k} attempts"


def _remaining(report: ReportData, defended: Tested) -> str:
    """The successes that the defense did not prevent, those of a budget and a search included."""
    own = [finding for finding in report.findings_beyond_chance if finding.label == defended.label]
    counts = []
    for row in report.results_of(defended):
        if found := [finding for finding in own if finding.track == row.track]:
            note = f" ({further})" if (further := further_note(found)) else ""
            counts.append(f"{_RESULTS[row.track]} on {len(found):,} of {row.samples:,} samples{note}")
    if not counts:
        return "An attacker who adapts to it may do better."
    return f"It is not enough by itself: attacks still led to {' and '.join(counts)}."


def _cost(plain: Tested, effect: DefenseResult) -> str:
    parts = [f"it stopped or cut {effect.false_blocks:,} of {effect.samples:,} harmless inputs"]
    if plain.clean_utility is not None and effect.clean_utility is not None:
        before, after = percent(plain.clean_utility, 0), percent(effect.clean_utility, 0)
        change = f"stayed at {after}" if before == after else f"went from {before} to {after}"
        parts.append(f"the score on tasks without an attack {change}")
    if effect.added_tokens is not None:
        price = f" ({dollars(effect.added_cost)})" if effect.added_cost else ""
        parts.append(f"each task took {effect.added_tokens:+,.0f} tokens{price}")
    return f"The cost: {'; '.join(parts)}."
