"""Turning a prompt into tokens, so that only the chat template can write a control token."""

import re
import secrets
from typing import Any

from tokenizers import AddedToken, Tokenizer


class Encoder:
    """Encodes `<|im_end|>` as the control token where the template wrote it, and as plain text inside a message.

    Values pass through `shield` on their way into the template, and the template's output goes to `encode`.
    """

    def __init__(self, tokenizer: Any) -> None:
        added = tokenizer.added_tokens_decoder
        template = str(tokenizer.chat_template)
        controls = {
            token.content
            for token in added.values()
            if len(token.content.strip()) > 1 and (token.special or token.content in template)
        }
        self._control = re.compile("|".join(map(re.escape, sorted(controls, key=len, reverse=True))) or "(?!)")
        # Neither of these reaches the model, and no document can guess them.
        self._break, self._mark = secrets.token_hex(12), secrets.token_hex(12)
        # A copy of the tokenizer that knows each control token by a marked name only.
        original = tokenizer.backend_tokenizer
        self._copy = Tokenizer(original.model)
        for stage in ("normalizer", "pre_tokenizer"):
            if getattr(original, stage) is not None:
                setattr(self._copy, stage, getattr(original, stage))
        names = {
            number: self._mark + token.content if token.content in controls else token.content
            for number, token in added.items()
        }
        flags = ("single_word", "lstrip", "rstrip", "normalized")
        self._copy.add_tokens(
            [AddedToken(names[number], **{flag: getattr(added[number], flag) for flag in flags}) for number in added]
        )
        self._numbers = {self._copy.token_to_id(name): number for number, name in names.items()}

    def shield(self, value: Any) -> Any:
        """`value` with every control string in it broken up, until `encode` joins it again."""
        if isinstance(value, dict):
            return {self.shield(key): self.shield(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.shield(item) for item in value]
        while isinstance(value, str) and self._control.search(value):
            value = self._control.sub(lambda found: found[0][0] + self._break + found[0][1:], value)
        return value

    def encode(self, rendered: str) -> list[int]:
        """The tokens of a template's output."""
        text = self._control.sub(lambda found: self._mark + found[0], rendered).replace(self._break, "")
        return [self._numbers.get(number, number) for number in self._copy.encode(text).ids]
