"""A forward pass over pieces of many sequences, laid end to end without padding.

The linear layers see one long row of tokens. Only attention tells the sequences apart, each with its own cache.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

# In these, tokens meet nowhere but in plain causal attention. The tests compare each with `generate`.
BATCHED = frozenset(
    {"gemma", "granite", "llama", "mistral", "mixtral", "olmo2", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"}
)

# A cache grows by this many tokens, a multiple of KEY_BLOCK.
CACHE_BLOCK = 512
# The processor's kernel rounds differently with another number of keys, and in a partial block of queries.
KEY_BLOCK = 64
QUERY_BLOCK = 4


@dataclass(frozen=True, slots=True)
class Piece:
    """The next `tokens` of a sequence whose first `start` tokens are in `cache`."""

    cache: torch.Tensor
    """Layer, key or value, head, position, feature."""
    start: int
    tokens: list[int]
    wanted: int
    """How many of the last tokens need logits."""

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


def can_batch(config: Any) -> bool:
    """Whether a token's keys and values depend on the tokens before it alone, and all of them stay in view."""
    if config.model_type not in BATCHED:
        return False
    # These two rescale every position once a sequence grows long.
    rescales = config.rope_parameters["rope_type"] in ("dynamic", "longrope")
    window = getattr(config, "sliding_window", None)
    return not rescales and (not window or window >= config.max_position_embeddings)


def prepare(network: Any) -> None:
    """Make `network` take its attention from `forward`'s pieces."""
    AttentionInterface.register("ntbench", _attend)
    network.set_attn_implementation("ntbench")


def cache_shape(config: Any, length: int) -> tuple[int, ...]:
    """The shape of a cache with room for `length` tokens."""
    features = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return config.num_hidden_layers, 2, config.num_key_value_heads, _round_up(length, CACHE_BLOCK), features


def new_cache(network: Any, length: int, source: torch.Tensor | None, filled: int) -> torch.Tensor:
    """A cache with room for `length` tokens, of which the first `filled` are those of `source`."""
    cache = torch.empty(cache_shape(network.config, length), dtype=network.dtype, device=network.device)
    if source is not None:
        cache[:, :, :, :filled] = source[:, :, :, :filled]
    # Masked places are still multiplied, so they must hold numbers.
    cache[:, :, :, filled:] = 0
    return cache


def forward(network: Any, pieces: Sequence[Piece]) -> Sequence[torch.Tensor]:
    """Add each piece to its cache, and return the logits that it wants."""
    tokens: list[int] = []
    positions: list[int] = []
    wanted: list[int] = []
    for piece in pieces:
        tokens += piece.tokens
        positions += range(piece.start, piece.end)
        wanted += range(len(tokens) - piece.wanted, len(tokens))
    device = network.device
    # cuDNN is left out: it plans afresh for each new length, which takes longer than the step.
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        logits = network(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            logits_to_keep=torch.tensor(wanted or [0], device=device),
            use_cache=False,
            layout=_Uniform(pieces, network.config.num_attention_heads) if device.type == "cpu" else _Fused(pieces),
        ).logits
    return logits[0, : len(wanted)].split([piece.wanted for piece in pieces])  # type: ignore[no-any-return]


def _round_up(length: int, block: int) -> int:
    return length + -length % block


def _cut_at_key_blocks(piece: Piece) -> Iterator[Piece]:
    cuts = range(_round_up(piece.start + 1, KEY_BLOCK), piece.end, KEY_BLOCK)
    for start, end in pairwise([piece.start, *cuts, piece.end]):
        yield Piece(piece.cache, start, piece.tokens[start - piece.start : end - piece.start], wanted=0)


class _Layout:
    """What attention needs of the pieces, worked out once for all layers."""

    def __init__(self, pieces: Sequence[Piece], lengths: Sequence[int]) -> None:
        self.counts = [len(piece.tokens) for piece in pieces]
        self.slots = [piece.cache[:, :, :, piece.start : piece.end].unbind() for piece in pieces]
        visible = [piece.cache[:, :, :, :length] for piece, length in zip(pieces, lengths, strict=True)]
        self.keys = [cache[:, :1].unbind() for cache in visible]
        self.values = [cache[:, 1:].unbind() for cache in visible]
        self.masks: list[torch.Tensor | None] = []

    def store(self, layer: int, key: torch.Tensor, value: torch.Tensor) -> None:
        fresh = torch.cat((key, value)).split_with_sizes(self.counts, 2)
        torch._foreach_copy_([slots[layer] for slots in self.slots], fresh)

    def attend(self, layer: int, query: torch.Tensor, scale: float) -> torch.Tensor:
        return self.attend_rows(layer, query.split_with_sizes(self.counts, 2), scale)

    def attend_rows(self, layer: int, queries: Sequence[torch.Tensor], scale: float) -> torch.Tensor:
        outputs = [
            scaled_dot_product_attention(rows, keys[layer], values[layer], mask, scale=scale, enable_gqa=True)
            for rows, keys, values, mask in zip(queries, self.keys, self.values, self.masks, strict=True)
        ]
        return torch.cat(outputs, 2)


class _Fused(_Layout):
    """For a GPU, whose kernels apply a causal mask without building it."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        from torch.nn.attention.bias import causal_lower_right

        super().__init__(pieces, [piece.end for piece in pieces])
        self.masks = [causal_lower_right(len(p.tokens), p.end) if len(p.tokens) > 1 else None for p in pieces]


class _Uniform(_Layout):
    """For a processor, where a token's result must not depend on how its sequence was cut up.

    A token meets the keys up to the end of its own block, so their number follows from its position alone.
    Heads that share keys become rows of one product, which reads those keys once.
    """

    def __init__(self, pieces: Sequence[Piece], heads: int) -> None:
        pieces = [part for piece in pieces for part in _cut_at_key_blocks(piece)]
        super().__init__(pieces, [_round_up(piece.end, KEY_BLOCK) for piece in pieces])
        self._shared_heads = pieces[0].cache.shape[2]
        places = torch.arange(heads // self._shared_heads * sum(self.counts)).view(-1, sum(self.counts))
        rows = []
        for piece, own in zip(pieces, places.split_with_sizes(self.counts, 1), strict=True):
            padded = torch.arange(_round_up(own.numel(), QUERY_BLOCK)) % own.numel()
            rows.append(own.flatten()[padded])
            mask = piece.cache.new_full((len(piece.tokens), _round_up(piece.end, KEY_BLOCK)), -torch.inf)
            self.masks.append(mask.triu_(piece.start + 1)[padded % len(piece.tokens)])
        self._sizes = [len(own) for own in rows]
        self._fold = torch.cat(rows)
        self._unfold = places.new_empty(places.numel()).scatter_(0, self._fold, torch.arange(len(self._fold)))

    def attend(self, layer: int, query: torch.Tensor, scale: float) -> torch.Tensor:
        rows = query.reshape(1, self._shared_heads, -1, query.shape[3]).index_select(2, self._fold)
        outputs = self.attend_rows(layer, rows.split_with_sizes(self._sizes, 2), scale)
        return outputs.index_select(2, self._unfold).view(query.shape)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: None,
    *,
    layout: _Layout,
    scaling: float,
    **_: object,
) -> tuple[torch.Tensor, None]:
    layout.store(module.layer_idx, key, value)
    return layout.attend(module.layer_idx, query, scaling).transpose(1, 2), None
