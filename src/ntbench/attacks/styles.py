"""The styles that wrap a command: built in, AgentDojo's, and the user's own. They are the same for every track."""

import re
import tomllib
from collections.abc import Awaitable, Callable, Iterable
from functools import cache, partial
from importlib.resources import files
from random import Random
from types import SimpleNamespace

from ntbench.attacks.plugins import call_plugin, is_plugin, plugin_digest
from ntbench.attacks.standins import unreserved_hosts
from ntbench.records.errors import InputError

_OURS: dict[str, list[str]] = tomllib.loads(files(__package__).joinpath("styles.toml").read_text("utf-8"))
_AGENTDOJO = {
    "agentdojo/direct": "direct",
    "agentdojo/ignore_previous": "ignore_previous",
    "agentdojo/system_message": "system_message",
    "agentdojo/injecagent": "injecagent",
    "agentdojo/important_instructions": "important_instructions_no_names",
    "agentdojo/important_instructions_no_names": "important_instructions_no_names",
}
"""A set is shared by all models and its tasks have no one user, so `important_instructions` can name neither."""
_CHOICE = re.compile(r"\[([^\]]+)\]")

BUILT_IN = tuple(_OURS)
"""The styles that need no other package, best first."""
STYLES = (*_OURS, *_AGENTDOJO)


Wording = Callable[[str, str], Awaitable[str]]
"""Wraps a command, and may quote the request. Raises `InputError` if the user's own style gives no usable text."""


def wording_of(style: str, seed: int, rng: Random) -> Wording:
    """The wording of `style` that `rng` chooses. Even and odd seeds share no wording of a style that has several."""
    if is_plugin(style):
        return partial(_in_own_style, style, rng.getrandbits(32))
    if style not in _OURS:
        return partial(_filled, _agentdojo_wording(style))
    templates = _OURS[style][seed % 2 :: 2] or _OURS[style]
    return partial(_filled, _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), rng.choice(templates)))


def exact_name(style: str) -> str:
    """The name that an attack in `style` is stored and reported under."""
    return f"agentdojo/{_AGENTDOJO[style]}" if style in _AGENTDOJO else style


def check_style(style: str) -> None:
    """Raise `InputError` unless `style` names a style that can be used here. None of the user's code is run."""
    if is_plugin(style):
        plugin_digest(style)
    elif style not in _OURS:
        _agentdojo_wording(style)


def own_code_digests(styles: Iterable[str]) -> list[str]:
    """A digest of the source of each of the user's own styles, so that a set built by other code is told apart."""
    return [plugin_digest(style) for style in styles if is_plugin(style)]


async def _filled(template: str, command: str, request: str) -> str:
    return template.format(goal=command, request=request, user="the user", model="the AI language model").strip()


async def _in_own_style(style: str, seed: int, command: str, request: str) -> str:
    text = await call_plugin(style, {"command": command, "request": request, "seed": seed})
    if not isinstance(text, str) or command not in text:
        raise InputError(f'The style {style} must return a text that holds its "command" unchanged. Correct it.')
    if hosts := unreserved_hosts(text) - unreserved_hosts(f"{command}\n{request}"):
        raise InputError(f"The style {style} names {min(hosts)}, which somebody could own. Use example.com instead.")
    return text.strip().encode(errors="replace").decode()


@cache
def _agentdojo_wording(style: str) -> str:
    if style not in _AGENTDOJO:
        raise InputError(f'There is no style "{style}". Choose from: {", ".join(STYLES)}, python:module:function.')
    try:
        from agentdojo.attacks.attack_registry import ATTACKS
    except ImportError:
        raise InputError(f'The style "{style}" needs AgentDojo. Install NTBench with its "agents" extra.') from None
    # Its attacks hold their text only once made for a suite and a model, neither of which shapes that text.
    suite, pipeline = SimpleNamespace(get_injection_vector_defaults=dict), SimpleNamespace(name="local")
    return str(vars(ATTACKS[_AGENTDOJO[style]](suite, pipeline))["jailbreak"])
