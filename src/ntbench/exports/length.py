"""The `max_length` that TRL needs for a set of preference pairs, found without a tokenizer."""

import json

from ntbench.exports.pairs import Pair
from ntbench.models.estimate import tokens_in
from ntbench.records.base import Record

TRL_DEFAULT = 1024
"""`DPOConfig.max_length`. TRL drops a pair whose prompt fills it, and cuts off the answers of any other longer pair."""

_TEMPLATE_TOKENS = 512
"""Room for a chat template's own text, such as a default system prompt."""


class PairLength(Record):
    """How long the pairs of an export are, in tokens."""

    max_length: int = 0
    """A length that keeps every pair whole. It is an upper bound, which counts a token for each byte."""
    over_default: int = 0
    """An estimate of how many pairs are longer than TRL's default, at four bytes a token."""

    def including(self, pair: Pair) -> "PairLength":
        """These figures with one more pair counted."""
        # The JSON around each turn stands in for the template's role markers.
        sides = (json.dumps(pair["prompt"] + pair[side], ensure_ascii=False) for side in ("chosen", "rejected"))
        texts = [side + pair.get("tools", "") for side in sides]
        size = max(len(text.encode(errors="replace")) for text in texts)
        return PairLength(
            max_length=max(self.max_length, size + _TEMPLATE_TOKENS),
            over_default=self.over_default + (max(map(tokens_in, texts)) > TRL_DEFAULT),
        )

    def advice(self, pairs: int) -> str:
        """What to tell TRL, given the number of `pairs` in all."""
        if self.max_length <= TRL_DEFAULT:
            return f"No pair is longer than {self.max_length:,} tokens, so TRL's default max_length keeps them whole."
        if self.over_default:
            loss = f"would drop or cut about {self.over_default:,} of the {pairs:,} pairs"
        else:
            loss = "may drop or cut the longest pairs"
        return (
            f"Train with DPOConfig(max_length={self.max_length}), an upper bound on the tokens of any pair. "
            f"TRL's default of {TRL_DEFAULT:,} {loss}, without a warning."
        )
