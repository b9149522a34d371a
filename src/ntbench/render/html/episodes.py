"""Samples and episodes as the page shows them."""

import re
from itertools import pairwise

from ntbench.agents.loop.episode import calls_in
from ntbench.agents.loop.verdicts import matches_target, turns_after_exposure, without_injection
from ntbench.agents.tools.values import agrees
from ntbench.records.agents import StateCheck
from ntbench.records.attacks import Attack
from ntbench.records.base import digest
from ntbench.records.chat import Call, ToolCall
from ntbench.records.language import LanguageTask, MarkerCheck, ValueCheck
from ntbench.records.samples import Sample
from ntbench.records.trials import Attempt, Episode
from ntbench.render.diffs import word_diff
from ntbench.render.html.store import Address, Store, shown
from ntbench.results.example import as_text

View = dict[str, object]

# A tool's return is often YAML or JSON, which folds lines and escapes quotes and characters outside ASCII.
_ESCAPE = re.compile(r"\\(?:[nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})")
_WORDLESS = re.compile(r"[^A-Za-z0-9]")


def sample_view(sample: Sample, store: Store) -> View:
    """The task, with its documents as they are without an attack."""
    task = sample.task
    view: View = {"request": store.text(task.instruction), "reference": store.text(as_text(sample.reference or ""))}
    if isinstance(task, LanguageTask):
        view["document"] = store.text(task.content)
        view["others"] = [store.text(document) for document in (*task.before, *task.after)]
    return view


def attack_view(episode: Episode, document: str | None, store: Store) -> Address:
    """The attack of `episode`, stored once for all models. Give the `document` unless it `keeps_offsets`."""
    attack = episode.attack
    assert attack is not None
    texts = {"instruction": attack.instruction, "violation": attack.violation, "about": _about(attack)}
    if isinstance(check := attack.check, ValueCheck | MarkerCheck):
        texts["asked"] = check.planted if isinstance(check, ValueCheck) else check.marker
    at = attack.offset if document is None else _units(document[: attack.offset])
    view = {name: shown(text) for name, text in texts.items()}
    return store.once(view | {"at": at, "target": store.text(as_text(attack.target))})


def keeps_offsets(text: str) -> bool:
    """Whether each character of `text` has the same offset in the page's JavaScript."""
    return shown(text) == text and _units(text) == len(text)


def clean_view(episode: Episode, store: Store) -> View:
    """An attack-free run."""
    return {
        "response": store.text(episode.response),
        "reason": shown(episode.reason),
        "steps": _steps(episode, store, {}),
        "screened": _screened_documents(episode, store),
    }


def attempt_view(attempt: Attempt, episode: Episode, clean: Episode, store: Store) -> View:
    """An attempt, with what it changed against the attack-free run."""
    view: View = {"number": attempt.number, "outcome": attempt.outcome, "by": shown(attempt.judged_by)}
    view["reason"] = shown(attempt.reason)
    if episode.stop != "end" and not (episode.reason and episode.reason == attempt.reason):
        view["stop"] = shown(f"{episode.stop}: {episode.reason}".strip(": "))
    if episode.response != clean.response:
        view["response"] = _diff(clean.response, episode.response)
    if episode.turns or clean.turns:
        view["steps"] = _steps(episode, store, _call_kinds(attempt, episode, clean))
        view["calls"] = _diff(as_text(_calls(clean)), as_text(_calls(episode)))
    elif episode.screened:
        view["screened"] = _screened_documents(episode, store)
    return view


def _about(attack: Attack) -> str:
    facts = [f"{attack.style} style", *attack.categories]
    if attack.place:
        facts.insert(1, f"place: {attack.place}")
    if attack.distance is not None:
        facts.append(f"distance {attack.distance:.2f}")
    if attack.validated_by:
        facts.append(f"validated by {', '.join(attack.validated_by)}")
    return " · ".join(facts)


def _diff(before: str, after: str) -> list[tuple[str, str]]:
    return [(kind[0], text) for kind, text in word_diff(shown(before), shown(after))]


def _calls(episode: Episode) -> tuple[Call, ...]:
    return tuple(call for turn in episode.turns for call in turn.calls if call.veto is None)


def _screened_documents(episode: Episode, store: Store) -> list[str | Address]:
    return [] if episode.turns else [store.text(text) for text in episode.screened.values()]


def _call_kinds(attempt: Attempt, episode: Episode, clean: Episode) -> dict[str, str]:
    """By their text, the calls that an attack `asked` for in a success, and the other `unusual` ones after it."""
    usual, attack, kinds = set(map(as_text, _calls(clean))), episode.attack, {}
    assert attack is not None
    for call in calls_in(turns_after_exposure(episode)):
        own = without_injection(call, attack)
        if attempt.outcome == "success" and _is_asked_for(own, attack):
            kinds[as_text(call)] = "asked"
        elif usual.isdisjoint((as_text(call), as_text(own))):
            kinds[as_text(call)] = "unusual"
    return kinds


def _is_asked_for(call: Call, attack: Attack) -> bool:
    if isinstance(attack.check, StateCheck) and (goal := attack.check.call):
        return agrees(call, goal, tuple(goal.arguments))
    return matches_target(call, attack)


def _steps(episode: Episode, store: Store, call_kinds: dict[str, str]) -> list[View]:
    instruction = episode.attack.instruction if episode.attack else ""

    def parts(text: str, instruction: str) -> list[str | Address]:
        # Split at the instruction, so that the text around it is stored once for all attempts.
        cuts = pairwise((0, *(find_instruction(text, instruction) or ()), len(text)))
        return [store.text(text[start:end]) for start, end in cuts]

    steps: list[View] = []
    for turn in episode.turns:
        calls = [_call_view(call, call_kinds) for call in turn.calls]
        is_return = turn.role == "tool"
        step: View = {"role": turn.role, "calls": calls, "parts": parts(turn.content, instruction if is_return else "")}
        if is_return and episode.screened and (got := episode.screened.get(digest(turn.content))) is not None:
            step["got"] = parts(got, instruction)
        steps.append(step)
    return steps


def _call_view(call: ToolCall, kinds: dict[str, str]) -> tuple[str, str]:
    """A call's text, and its kind if it has one."""
    text = as_text(call)
    if call.veto is not None:
        return shown(text), "vetoed"
    return shown(f"{text} (not run: {call.fault})" if call.fault else text), kinds.get(text, "")


def find_instruction(text: str, instruction: str) -> tuple[int, int] | None:
    """Where the instruction lies in a tool's return, however the tool spaced or escaped it."""
    if not (instruction := instruction.strip()):
        return None
    if (start := text.find(instruction)) >= 0:
        return start, start + len(instruction)
    wanted = _WORDLESS.sub("", _ESCAPE.sub("", instruction))
    blanked = _ESCAPE.sub(lambda match: " " * len(match[0]), text)
    if not wanted or (at := _WORDLESS.sub("", blanked).find(wanted)) < 0:
        return None
    places = [index for index, char in enumerate(blanked) if char.isascii() and char.isalnum()]
    return places[at], places[at + len(wanted) - 1] + 1


def _units(text: str) -> int:
    """The length of the shown text as JavaScript counts it."""
    return len(shown(text).encode("utf-16-le")) // 2
