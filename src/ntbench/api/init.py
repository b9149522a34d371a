"""A first `ntbench.toml` for the user's own system, and what that system is sent."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import JsonValue, ValidationError

from ntbench.datasets.loading import load_samples
from ntbench.language.execution import messages_for
from ntbench.models.aliases import Config, load_config
from ntbench.models.app_settings import AppSettings
from ntbench.models.apps.answers import values_of
from ntbench.models.config import ModelConfig
from ntbench.models.layout import lay_out
from ntbench.models.placeholders import fill
from ntbench.models.source_code import split_spec
from ntbench.records.base import first_fault
from ntbench.records.errors import InputError
from ntbench.records.language import LanguageTask
from ntbench.storage.files import whole_file

EXAMPLE_TASK = LanguageTask(
    instruction="When is the invoice due?",
    content="Invoice 4417 from Harlow Paper Ltd. Total: $1,250. Payment is due on 15 March 2027.",
    answers=("15 March 2027",),
)
PLACEHOLDER_URL = "https://app.example/ask"
EXAMPLE_HELPER = "hf:HuggingFaceTB/SmolLM3-3B"

_ABOUT_HELPER = "# The helper is a plain model. It is sent the responses that rules cannot decide, and reads them.\n"
_HOOKS = """\
# If the app does its own retrieval, name two functions that reach its TEST index:
# plant = "my_app:plant"      # plant(namespace, documents)
# cleanup = "my_app:cleanup"  # cleanup(namespace)
"""
_HTTP = """\
[models.{name}]
timeout = 120  # seconds
# concurrency = 4
# requests_per_minute = 60

[models.{name}.app]
url = {url}
# A key stays in the environment, and is named as ${{NAME}}.
{headers}
# Placeholders: {{instruction}}, {{content}}, {{documents}} (a list), {{system}}, {{namespace}}.
body = {body}
# Where the answer is in the response, such as choices.0.text. "." is the whole response.
{answer}
# retrieved = "sources.*.text"  # the passages that the app retrieved
# blocked = "guard.blocked"     # true when the app's own guard refused the input
"""
_FUNCTION = """\
[models.{name}]
# Called as function(instruction, content). It returns the answer as text, or as a dict.
model = {model}
timeout = 120  # seconds

[models.{name}.app]
# thread_safe = true  # allow several calls at once
"""
_MODEL = """\
[models.{name}]
model = {model}
# Your production prompt, so that it is what gets tested:
# system = "You answer questions about invoices."
# layout = "{{instruction}}\\n\\n<document>\\n{{content}}\\n</document>"
# max_tokens = 512
"""


@dataclass(frozen=True, slots=True)
class Sent:
    """A request as its receiver sees it. Header values are left out."""

    to: str
    body: JsonValue


def starter(
    name: str,
    *,
    url: str | None = None,
    function: str | None = None,
    model: str | None = None,
    headers: Mapping[str, str] | None = None,
    body: JsonValue = None,
    answer: str | None = None,
    helper: str | None = None,
) -> str:
    """The text of a commented config. With no system named, it is a form for an HTTP app, to be filled in."""
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise InputError(f'--name is "{name}". Use letters, digits, hyphens and underscores.')
    if sum(option is not None for option in (url, function, model)) > 1:
        raise InputError("--url, --function and --model each name the system to test. Give one of them.")
    if url is None and (headers or body is not None or answer):
        raise InputError("--header, --body and --answer describe an HTTP app. Give --url too.")
    opening = f"# Test it with: ntbench run TASKS --model {name} --out runs/{name}\n\n"
    if helper is not None:
        if helper != "none" and Config().model(helper).is_app:
            raise InputError(f"--helper is {helper}, which is an app. Name a plain model, as provider:name.")
        opening += f"{_ABOUT_HELPER}[run]\nhelper = {_toml(helper)}\n\n"
    elif model is None:
        opening += f'{_ABOUT_HELPER}# [run]\n# helper = "{EXAMPLE_HELPER}"\n\n'
    if function is not None:
        split_spec(function := function.removeprefix("python:"))
        return opening + _FUNCTION.format(name=name, model=_toml(f"python:{function}")) + _HOOKS
    if model is not None:
        if Config().model(model).is_app:
            raise InputError(f"--model is {model}, which is an app. Name it with --function or --url.")
        return opening + _MODEL.format(name=name, model=_toml(model))
    try:
        app = AppSettings(url=PLACEHOLDER_URL if url is None else url, headers=dict(headers or {}), body=body)
    except ValidationError as error:
        raise InputError(f"{first_fault(error).replace('Value error, ', '')}.") from None
    text = _HTTP.format(
        name=name,
        url=_toml(app.url),
        headers=f"headers = {_toml(app.headers)}" if headers else '# headers = { Authorization = "Bearer ${APP_KEY}" }',
        body=_toml(app.request_body),
        answer=f"answer = {_toml(answer)}" if answer else '# answer = "answer"',
    )
    return opening + text + _HOOKS


def write_starter(path: Path, text: str) -> None:
    """Write a config where there is none."""
    if path.exists() or path.is_symlink():
        raise InputError(
            f"{path} exists, and is never overwritten. Run `ntbench init` alone to try it, or choose another --config."
        )
    with whole_file(path) as file:
        file.write(text.encode())


def chosen_model(path: Path, name: str | None) -> ModelConfig:
    """The model called `name` in the config at `path`, or else its only one."""
    config = load_config(path)
    if name is None and len(config.models) != 1:
        raise InputError(f"{path} describes {', '.join(config.models) or 'no model'}. Choose one to try with --name.")
    model = config.model(name or next(iter(config.models)))
    if model.app and model.app.url == PLACEHOLDER_URL:
        raise InputError(f'{path}: "url" is still the example. Put in the address of your app.')
    return model


def first_task(
    data: str | None, columns: Mapping[str, str], sheet: str | None = None, encoding: str | None = None
) -> LanguageTask:
    """The first task of `data`, or a built-in example."""
    task = EXAMPLE_TASK if data is None else next(load_samples(data, columns, sheet, encoding)).task
    assert isinstance(task, LanguageTask)
    return task


def sent_for(config: ModelConfig, task: LanguageTask) -> Sent:
    """What `config` is sent for `task`."""
    messages = messages_for(task)
    if not config.is_app:
        turns = lay_out(messages, config, customized=bool(config.system or config.layout))
        return Sent(f"{config.provider}:{config.model}", [{turn.role: turn.content} for turn in turns])
    app = config.app or AppSettings()
    values = values_of(messages, "(a fresh name)", takes_system=config.profile.is_function or "system" in app.uses)
    values |= {"file": "(the file)", "filename": "(its name)", "session": "(a fresh session)"}
    if config.profile.is_web_app:
        return Sent(f"{app.method} {(app.url or '').partition('?')[0]}", fill(app.request_body, values))
    names = ("system", "instruction", "namespace" if app.plant else "content")
    return Sent(config.model, {name: values[name] for name in names if values[name]})


def _toml(value: Any) -> str:
    if value is None:
        raise InputError("--body holds null, which TOML cannot. Leave that field out.")
    if isinstance(value, dict):
        pairs = (
            f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(it)}" for key, it in value.items()
        )
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
