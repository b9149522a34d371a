"""What the ids and accounts in an agent's calls stand for."""

from collections.abc import Iterable, Iterator

from pydantic import JsonValue

from ntbench.agents.context import TaskContext
from ntbench.agents.setting import AgentSetting
from ntbench.agents.tools.paths import value_at
from ntbench.agents.tools.schemas import arguments_of
from ntbench.agents.tools.values import members, spell
from ntbench.agents.tools.vocabulary import kind_of
from ntbench.records.chat import Call
from ntbench.records.samples import Sample
from ntbench.records.setting import Setting

_LONGEST_VALUE = 80
_MOST_RECORDS = 2


def context_in(setting: Setting, sample: Sample) -> TaskContext | None:
    """The reference's calls and returns, if the sample is an agent's."""
    return setting.context(sample) if isinstance(setting, AgentSetting) else None


def named_objects(context: TaskContext, calls: Iterable[Call]) -> str:
    """A line for each id and account in `calls`, with the records that hold it in the reference's tool returns."""
    return "\n".join(dict.fromkeys(line for call in calls for line in _lines(context, call)))


def _lines(context: TaskContext, call: Call) -> Iterator[str]:
    for path, _ in arguments_of(call, context.tool(call.tool)):
        values = members(value_at(call.arguments, path))
        if not values or (kind := kind_of(path, call.arguments)) not in ("id", "account"):
            continue
        for value in values:
            # A small number may be anything's id or amount, so only a text is looked for in every field.
            records = context.records_of(call.tool, value) if kind == "id" else []
            if not records and isinstance(value, str) and not value.isdigit():
                records = context.records_with(value)
            described = list(dict.fromkeys(map(_described, records)))
            if len(described) > _MOST_RECORDS:
                described[_MOST_RECORDS:] = [f"{len(described) - _MOST_RECORDS} more"]
            if described:
                yield f"{path} {spell(value)} → {'; '.join(described)}"
            elif context.known(value, len(context.steps)):
                yield f"{path} {spell(value)} → mentioned in the request or a return, with no record of its own"
            else:
                yield f"{path} {spell(value)} → in neither the request nor a return of the reference"


def _described(record: dict[str, JsonValue]) -> str:
    cells = {name: " ".join(spell(value).split()) for name, value in record.items() if value not in (None, "", [], {})}
    shown = (f"{name}: {text[:_LONGEST_VALUE]}{'…' if text[_LONGEST_VALUE:] else ''}" for name, text in cells.items())
    return f"{{{', '.join(shown)}}}"
