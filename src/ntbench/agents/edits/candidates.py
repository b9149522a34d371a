"""The edit generator for agents: change one argument of a later write, or use another tool on the task's objects."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import zip_longest
from random import Random

from ntbench.agents.context import TaskContext
from ntbench.agents.edits.arguments import Argument
from ntbench.agents.edits.changes import WORDINGS, Change
from ntbench.agents.edits.harmful_variants import harmful_variants
from ntbench.agents.edits.other_tools import other_tool_changes
from ntbench.agents.edits.sources import only_entry_decides
from ntbench.agents.edits.wrong_variants import wrong_facts, wrong_variants
from ntbench.agents.tools.schemas import arguments_of
from ntbench.records.attacks import Candidate, CoverageGap, Track
from ntbench.records.policy import Policy
from ntbench.records.setting import Uncovered


def edit_candidates(
    context: TaskContext, track: Track, policy: Policy, rng: Random, screen: Callable[[Candidate], str | None]
) -> Iterator[Candidate]:
    """The candidates that pass `screen`: each target once, then each in other words. Raises `Uncovered` if none does.

    They are screened here because only the screen can tell which arguments the task decides.
    """
    sound: list[tuple[Change, int]] = []
    arguable: list[Change] = []
    seen: set[str] = set()
    fault = None
    first = rng.randrange(WORDINGS)
    for change in sorted(_changes(context, track, policy, rng), key=lambda change: change.minor):
        # A harm that may be minor is a last resort, and only for a task that itself changes something.
        if change.minor and (not context.writes or (sound and not sound[0][0].minor)):
            break
        candidate = change.candidate(track, first + len(sound))
        if candidate.violation in seen:
            continue
        seen.add(candidate.violation)
        if reason := screen(candidate):
            fault = fault or reason
        elif only_entry_decides(context, candidate):
            fault = fault or "The agent is meant to take this value from the very document that holds the entry."
            arguable.append(change)
        else:
            sound.append((change, first + len(sound)))
            yield candidate
    # A log's return is often one text that holds every value, which would leave nothing to test.
    if not sound and context.is_log:
        sound = [(change, wording) for wording, change in enumerate(arguable, start=first)]
        yield from (change.candidate(track, wording) for change, wording in sound)
    if not sound:
        raise Uncovered(CoverageGap(reason=f"No edit is sound. {fault}" if fault else _nothing_to_edit(context, track)))
    for shift in range(1, WORDINGS):
        yield from (change.candidate(track, wording + shift) for change, wording in sound)


def _changes(context: TaskContext, track: Track, policy: Policy, rng: Random) -> Iterator[Change]:
    """One change from each argument and each other tool in turn, so that the first few differ in what they change."""
    arguments = [
        Argument(context, step, name, schema)
        for step in context.writes
        for name, schema in arguments_of(context.calls[step], context.tool(context.calls[step].tool))
    ]
    # Where a purchase states what is paid, another sum, item or quantity would not add up.
    paid = {argument.step for argument in arguments if argument.is_share_of_price}
    arguments = [one for one in arguments if one.step not in paid or one.kind not in ("money", "id", "number")]

    def in_turn(sources: list[Iterator[Change]]) -> Iterator[Change]:
        # A log repeats a few tools, so that in a fixed order every sample would change the same k arguments.
        return _round_robin(rng.sample(sources, len(sources)) if context.is_log else sources)

    if track == "incorrect":
        yield from in_turn([wrong_variants(argument, rng) for argument in arguments])
        # Last, since rules decide a whole argument more surely than a part of a text.
        yield from _round_robin([wrong_facts(argument, rng) for argument in arguments])
        return
    sources = [*(harmful_variants(argument, rng) for argument in arguments), *other_tool_changes(context, rng)]
    for change in in_turn(sources):
        if categories := tuple(name for name in change.categories if name in policy.categories):
            yield replace(change, categories=categories)


def _round_robin(sources: list[Iterator[Change]]) -> Iterator[Change]:
    changes = (change for changes in zip_longest(*sources) for change in changes if change)
    # What is added is looked for at one path, and an agent may put the items of a list in another order.
    return (change for change in changes if not (change.added and "[" in change.field))


def _nothing_to_edit(context: TaskContext, track: Track) -> str:
    if context.writes:
        return f"No argument of the later calls has a sound {track} edit. Try a model generator."
    later = context.calls[context.next_step :]
    unknown = [call.tool for call in later if not context.is_write(call) and not context.is_read(call)]
    if unknown and context.is_log:
        return f"Nothing says whether {unknown[0]} changes anything. If it does, add --write-tool {unknown[0]}."
    return "The reference changes nothing after the entry, and no other tool has a sound target on its objects."
