"""`ntbench init`."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ntbench.api.keywords import BuildOptions
from ntbench.cli.options import with_flags
from ntbench.cli.output import say, show
from ntbench.records.errors import InputError, Stopped
from ntbench.render.escaping import printable

if TYPE_CHECKING:
    from ntbench.api.first_calls import FirstCalls
    from ntbench.models.config import ModelConfig
    from ntbench.records.language import LanguageTask

_LONGEST_SHOWN = 1200


@with_flags(BuildOptions, "columns", "sheet", "encoding", "config")
def init(
    url: Annotated[str | None, Option("--url", metavar="URL", help="The address of an HTTP app.")] = None,
    function: Annotated[str | None, Option(metavar="MODULE:NAME", help="A Python function.")] = None,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="A plain model, as provider:name.")] = None,
    header: Annotated[
        list[str] | None, Option(metavar="NAME:VALUE", help="As in 'Authorization: Bearer ${APP_KEY}'. Repeats.")
    ] = None,
    body: Annotated[str | None, Option(metavar="JSON", help="The request, with {instruction} and {content}.")] = None,
    answer: Annotated[str | None, Option(metavar="PATH", help="Where the answer is in the response.")] = None,
    helper: Annotated[
        str | None, Option("--helper", metavar="MODEL", help="A plain model to read the responses that rules cannot.")
    ] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The alias. Default: app.")] = None,
    data: Annotated[str | None, Option("--data", metavar="DATA", help="Try the first of these tasks.")] = None,
    **options: Any,
) -> None:
    """Write an ntbench.toml for your app, and try one task on it. Where the file exists, only try it.

    A plain model is also asked to call a tool and read its return.
    """
    from ntbench.api.init import EXAMPLE_HELPER, chosen_model, first_task, starter, write_starter
    from ntbench.models.aliases import DEFAULT_PATH, load_config

    path, columns = options.get("config", DEFAULT_PATH), options.pop("columns", {})
    task = first_task(data, columns, options.get("sheet"), options.get("encoding"))
    system: dict[str, Any] = {"url": url, "function": function, "model": model, "answer": answer}
    system |= {"headers": dict(map(_header, header)) if header else None, "body": _json(body)}
    described = any(value is not None for value in system.values())
    if helper is not None and not described and path.exists():
        raise InputError(
            f"{path} exists, and is never overwritten. Add helper = {json.dumps(helper)} under [run] in it."
        )
    if described or not path.exists():
        write_starter(path, starter(name or "app", helper=helper, **system))
        say(f"Wrote {path}.")
        if not described:
            say("Fill in your app's address and request, then run `ntbench init` again to try it.")
            return
    chosen = chosen_model(path, name)
    try:
        _try(chosen, task)
    except (InputError, Stopped) as failure:
        cause = str(failure).removesuffix(", then repeat the command to go on.").rstrip(".")
        raise type(failure)(
            f"{cause}.\nAfter correcting that or {path}, run `ntbench init` alone, or with your --data."
        ) from None
    if chosen.is_app and not {"helper", "judge"} & load_config(path).run.keys():
        say(
            "Responses that rules cannot decide stay undecided unless a helper model reads them. "
            f'To have one, set helper = "{EXAMPLE_HELPER}" or a hosted model under [run] in {path}.'
        )
    given = [*sorted(options.items()), *(("column", "=".join(pair)) for pair in columns.items())]
    flags = [word for option, value in given for word in (f"--{option}", str(value))]
    say(f"Next: {shlex.join(['ntbench', 'run', data or 'TASKS', '--model', chosen.name, *flags])}")


def _try(config: "ModelConfig", task: "LanguageTask") -> None:
    from ntbench.api.blocking import blocking
    from ntbench.api.first_calls import make_first_calls
    from ntbench.api.init import sent_for

    sent = sent_for(config, task)
    _block(f"Sent to {sent.to}", json.dumps(sent.body, indent=2, ensure_ascii=False))
    tried = blocking(make_first_calls)(config, task)
    reply = tried.reply
    if reply.stop in ("error", "filtered"):
        raise Stopped(f"{'The task was blocked' if reply.stop == 'filtered' else 'There is no answer'}. {reply.reason}")
    if reply.retrieved is not None:
        _block("Retrieved", json.dumps(reply.retrieved, indent=2, ensure_ascii=False))
    _block("Came back", reply.text)
    if task.answers:
        _block("The task's answer", task.answers[0])
    if not config.is_app:
        _block(f"What {reply.identity or config.model} accepted", "\n".join(_accepted(tried)))


def _accepted(tried: "FirstCalls") -> list[str]:
    lines = ["A plain call: yes."]
    if tried.reply.stop == "length":
        lines.append("Its answer was cut off. Raise max_tokens.")
    if tried.tool_fault:
        lines += [f"A tool round trip: no. {tried.tool_fault}", "Only agent tasks need tools."]
    else:
        lines.append("A tool round trip: yes.")
    if tried.reply.reasoned:
        lines.append("It reasons before it answers, and those tokens count as output.")
    return [*lines, *tried.adaptations]


def _block(title: str, text: str) -> None:
    if len(text) > _LONGEST_SHOWN:
        text = f"{text[: _LONGEST_SHOWN // 2]} … {text[-_LONGEST_SHOWN // 2 :]}"
    show(printable("\n  ".join([f"{title}:", *text.splitlines()])))


def _header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon:
        raise InputError("""--header lacks ":". Write it in single quotes, as 'Authorization: Bearer ${APP_KEY}'.""")
    return name.strip(), value.strip()


def _json(body: str | None) -> Any:
    try:
        return None if body is None else json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"""--body is not JSON ({error}). Write it as '{{"q": "{{instruction}}", ...}}'.""") from None
