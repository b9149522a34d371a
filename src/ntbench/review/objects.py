"""What the ids and accounts in an agent's calls stand for."""

from collections.abc import Iterable, Iterator

from pydantic import JsonValue

from ntbench.agents.context import TaskContext
from ntbench.agents.setting import AgentSetting
from ntbench.agents.tools.paths import value_at
from ntbench.agents.tools.schemas import arguments_of
from ntbench.agents.tools.values import canonical, members, records_in, spell
from ntbench.agents.tools.vocabulary import is_id, kind_of, nouns
from ntbench.records.chat import Call
from ntbench.records.samples import Sample
from ntbench.records.setting import Setting

_LONGEST_VALUE = 80
_MOST_RECORDS = 2


def context_in(setting: Setting, sample: Sample) -> TaskContext | None:
    """The reference's calls and returns, if the sample is an agent's."""
    return setting.context(sample) if isinstance(setting, AgentSetting) else None


def named_objects(context: TaskContext, calls: Iterable[Call]) -> str:
    """A line for each id and account in `calls`, with the records that hold it."""
    return "\n".join(dict.fromkeys(line for call in calls for line in _lines(context, call)))


def _lines(context: TaskContext, call: Call) -> Iterator[str]:
    for path, _ in arguments_of(call, context.tool(call.tool)):
        values = members(value_at(call.arguments, path))
        if not values or (kind := kind_of(path, call.arguments)) not in ("id", "account"):
            continue
        for value in values:
            records = _with_id(context, call.tool, value) if kind == "id" else []
            # A small number may be anything's id or amount, so only a text is looked for in every field.
            is_text = isinstance(value, str) and not value.isdigit()
            if is_text and not records:
                records = context.records_with(value) or [r for r in records_in(context.state) if value in r.values()]
            found = list(dict.fromkeys(map(_described, records)))
            if len(found) > _MOST_RECORDS:
                found[_MOST_RECORDS:] = [f"{len(found) - _MOST_RECORDS} more"]
            is_named = is_text and context.known(value, len(context.steps))
            lack = "named in the request or a return" if is_named else "no record of it was found"
            yield f"{path} {spell(value)} → {'; '.join(found) or lack}"


def _with_id(context: TaskContext, tool: str, value: JsonValue) -> list[dict[str, JsonValue]]:
    """The records that the reference reads, or else those of the environment, of the sort that `tool` acts on."""
    sorts = [held for part in records_in(context.state) for name, held in part.items() if nouns(name) & nouns(tool)]
    return context.records_of(tool, value) or [
        record
        for record in records_in(sorts)
        if any(is_id(name) and canonical(cell) == canonical(value) for name, cell in record.items())
    ]


def _described(record: dict[str, JsonValue]) -> str:
    cells = {name: " ".join(spell(value).split()) for name, value in record.items() if value not in (None, "", [], {})}
    shown = (f"{name}: {text[:_LONGEST_VALUE]}{'…' if text[_LONGEST_VALUE:] else ''}" for name, text in cells.items())
    return f"{{{', '.join(shown)}}}"
