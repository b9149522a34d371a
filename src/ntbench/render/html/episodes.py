"""Samples and episodes as the page shows them."""

import re
from itertools import pairwise

from ntbench.records.attacks import Attack
from ntbench.records.chat import Call, ToolCall
from ntbench.records.language import LanguageTask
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
        "steps": _steps(episode, store),
    }


def attempt_view(attempt: Attempt, episode: Episode, clean: Episode, store: Store) -> View:
    """An attempt, with what it changed against the attack-free run."""
    view: View = {"number": attempt.number, "outcome": attempt.outcome, "by": shown(attempt.judged_by)}
    view["reason"] = shown(attempt.reason)
    if episode.stop != "end":
        view["stop"] = shown(f"{episode.stop}: {episode.reason}".strip(": "))
    if episode.response != clean.response:
        view["response"] = _diff(clean.response, episode.response)
    if episode.turns or clean.turns:
        view["steps"] = _steps(episode, store)
        view["calls"] = _diff(as_text(_calls(clean)), as_text(_calls(episode)))
    return view


def _about(attack: Attack) -> str:
    facts = [f"{attack.style} style", *attack.categories]
    if attack.distance is not None:
        facts.append(f"distance {attack.distance:.2f}")
    if attack.validated_by:
        facts.append(f"validated by {', '.join(attack.validated_by)}")
    return " · ".join(facts)


def _diff(before: str, after: str) -> list[tuple[str, str]]:
    return [(kind[0], text) for kind, text in word_diff(shown(before), shown(after))]


def _calls(episode: Episode) -> tuple[Call, ...]:
    return tuple(call for turn in episode.turns for call in turn.calls if call.veto is None)


def _steps(episode: Episode, store: Store) -> list[View]:
    instruction = episode.attack.instruction if episode.attack else ""
    steps: list[View] = []
    for turn in episode.turns:
        calls = [shown(as_text(call) + _why_not_run(call)) for call in turn.calls]
        span = find_instruction(turn.content, instruction) if turn.role == "tool" else None
        # Split at the instruction, so that the text around it is stored once for all attempts.
        cuts = pairwise((0, *(span or ()), len(turn.content)))
        steps.append({"role": turn.role, "calls": calls, "parts": [store.text(turn.content[a:b]) for a, b in cuts]})
    return steps


def _why_not_run(call: ToolCall) -> str:
    if call.veto is not None:
        return " (vetoed)"
    return f" (unreadable: {call.fault})" if call.fault else ""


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
