"""Where a cache breakpoint in a prompt saves money. A cached prefix costs more once, and far less afterwards."""

from ntbench.models.estimate import tokens_in
from ntbench.records.chat import Request

REMEMBERED_SAMPLES = 32_768
# No provider caches under 512 tokens, and our count is rough.
FEWEST_TOKENS = 400
PATIENCE = 64
"""How many samples' first prompts are marked in a row while no later prompt begins with one."""


class FirstPrompts:
    """Remembers each sample's first, attack-free prompt, which is a prefix of those with an attack at the end."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, int]] = {}
        self._unread = 0

    def is_new(self, request: Request) -> bool:
        """Whether `request` would be its sample's first prompt."""
        return _is_task(request) and request.scope not in self._known

    def split(self, request: Request, *, batched: bool = False) -> list[str]:
        """The user turn as the part to cache and any rest. Empty where a breakpoint would not save money."""
        if not _is_task(request) or [turn.role for turn in request.messages if turn.role != "system"] != ["user"]:
            return []
        prompt, first = request.messages[-1].content, self.is_new(request)
        if len(prompt) < FEWEST_TOKENS or tokens_in(prompt) < FEWEST_TOKENS:
            return []
        length, prefix_hash = self._known.setdefault(request.scope, (len(prompt), hash(prompt)))
        if first:
            if len(self._known) > REMEMBERED_SAMPLES:
                del self._known[next(iter(self._known))]
            self._unread += 1
            # A cache entry seldom lasts from one batch to the next, but a sample's attacks share one batch.
            return [] if batched or self._unread > PATIENCE else [prompt]
        shared, rest = prompt[:length], prompt[length:]
        if hash(shared) != prefix_hash or rest.isspace():
            return []
        self._unread = 0
        return [shared, rest] if rest else [shared]


def _is_task(request: Request) -> bool:
    return bool(request.scope) and request.usable is None and not request.tools
