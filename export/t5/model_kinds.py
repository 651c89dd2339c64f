"""PreSTU, LaTr, SaL and BLIP-2."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Blip2QFormerConfig, Blip2QFormerModel, T5ForConditionalGeneration
from transformers.models.t5.modeling_t5 import T5Attention, T5LayerNorm

from export.t5.model import Embedded, T5Answerer, prefixed
from featurestore.records import REGIONS, VIT, WORDS
from signqa.generating.inputs import InputSpec
from signqa.generating.inputs_photo import CELLS, LAYOUT_STEPS
from signqa.generating.inputs_tokens import UNPLACED

# In the order of a token's `layout` numbers.
_TABLES = "top_left_x", "top_left_y", "bottom_right_x", "bottom_right_y", "width_emb", "height_emb"
_TABLE_ROWS = 1024
_LAYOUT_SHARE = 0.1  # of a token's size, for each table
_BUCKETS = 32
QUERIES = 64


class PreSTU(T5Answerer):
    """The ViT's states, projected, come before the text."""

    def __init__(self, t5: T5ForConditionalGeneration, spec: InputSpec) -> None:
        super().__init__(t5, spec)
        if spec.vision:
            self.visual_projector = nn.Linear(spec.widths[VIT], t5.config.d_model)

    def embed(self, ids: Tensor, mask: Tensor, **arrays: Tensor) -> Embedded:
        embeds = self._text(ids, arrays)
        if not self.spec.vision:
            return embeds, mask, None
        return prefixed(self.visual_projector(arrays["image"]), embeds, mask)

    def _text(self, ids: Tensor, arrays: Mapping[str, Tensor]) -> Tensor:
        embeds: Tensor = self.t5.shared(ids)
        return embeds


class LaTr(PreSTU):
    """Each token of the photo's text also gets embeddings of its word's place and size."""

    def __init__(self, t5: T5ForConditionalGeneration, spec: InputSpec) -> None:
        super().__init__(t5, spec)
        width, size = t5.config.d_model, _LAYOUT_SHARE * self.token_size
        self.spatial_feat_extractor = nn.ModuleDict(
            {name: _smooth_table(width, size, name.endswith("_emb")) for name in _TABLES}
        )

    def _text(self, ids: Tensor, arrays: Mapping[str, Tensor]) -> Tensor:
        tables = enumerate(self.spatial_feat_extractor.values())
        places = sum(table(arrays["layout"][..., number]) for number, table in tables)
        return super()._text(ids, arrays) + places * arrays["placed"][..., None]


def _smooth_table(width: int, size: float, is_length: bool) -> nn.Embedding:
    """Slow waves, so that near numbers start alike and a little data goes a long way."""
    steps = torch.arange(_TABLE_ROWS) / LAYOUT_STEPS
    if is_length:  # twice as tall matters as much in small print as in large
        steps = (steps + 0.01).log() / 4
    waves = (steps[:, None] * 6 * torch.randn(width) + 2 * torch.pi * torch.rand(width)).sin()
    table = nn.Embedding(_TABLE_ROWS, width)
    table.weight.data = waves * size * 2**0.5
    return table


class SaL(T5Answerer):
    """Words and regions bring their features and boxes, and words attend by their distance."""

    def __init__(self, t5: T5ForConditionalGeneration, spec: InputSpec) -> None:
        super().__init__(t5, spec)
        width, size = t5.config.d_model, self.token_size
        if spec.ocr:
            self.ocr = _Placed(spec.widths[WORDS], width, size)
            self.circles = nn.Embedding(_BUCKETS, t5.config.num_heads)
            nn.init.normal_(self.circles.weight, std=0.1)
            self.buckets = nn.Buffer(_circle_buckets(), persistent=False)
        if spec.vision:
            self.obj = _Placed(spec.widths[REGIONS], width, size)

    def embed(self, ids: Tensor, mask: Tensor, **arrays: Tensor) -> Embedded:
        embeds, bias = self.t5.shared(ids), None
        if self.spec.vision:
            embeds = embeds + self.obj(*_table(arrays, "region"))
        if self.spec.ocr:
            embeds = embeds + self.ocr(*_table(arrays, "word"))
            cells, is_word = arrays["cells"], (arrays["word_rows"] != UNPLACED).to(embeds.dtype)
            pairs = self.circles(self.buckets[cells[:, :, None] * CELLS**2 + cells[:, None]])
            bias = pairs.permute(0, 3, 1, 2) * (is_word[:, :, None] * is_word[:, None])[:, None]
        return embeds, mask, bias


def _table(arrays: Mapping[str, Tensor], name: str) -> list[Tensor]:
    return [arrays[f"{name}_{part}"] for part in ("features", "boxes", "rows")]


class _Placed(nn.Module):
    """What each token gains from its row in a table of features and boxes."""

    def __init__(self, features: int, width: int, token_size: float) -> None:
        super().__init__()
        self.feature_projector = nn.Linear(features, width)
        self.bbox_projector = nn.Linear(4, width)
        self.feature_layer_norm = T5LayerNorm(width)  # type: ignore[no-untyped-call]
        nn.init.constant_(self.feature_layer_norm.weight, 0.3 * token_size)

    def forward(self, features: Tensor, boxes: Tensor, rows: Tensor) -> Tensor:
        norm = self.feature_layer_norm
        table = norm(self.feature_projector(features)) + norm(self.bbox_projector(boxes))
        own: Tensor = table.gather(1, rows[..., None].expand(-1, -1, table.shape[2]))
        return own * (rows != UNPLACED)[..., None].to(own.dtype)


def _circle_buckets() -> Tensor:
    """The bucket of each pair of grid cells, by five times their distance."""
    cells = torch.cartesian_prod(torch.arange(CELLS), torch.arange(CELLS)).double()
    distances = (5 * (cells[:, None] - cells).square().sum(2).sqrt()).long()
    bucket: Any = T5Attention._relative_position_bucket
    buckets: Tensor = bucket(distances, num_buckets=_BUCKETS, max_distance=100)
    return buckets.flatten()


class Blip2(T5Answerer):
    """Learned queries read the ViT's states through a Q-Former, and come before the text."""

    def __init__(
        self, t5: T5ForConditionalGeneration, spec: InputSpec, queries: int = QUERIES, **sizes: Any
    ) -> None:
        """`sizes` are those of `Blip2QFormerConfig`."""
        super().__init__(t5, spec)
        self.sizes = {"queries": queries, **sizes}
        if spec.vision:
            dropout = t5.config.dropout_rate
            config = Blip2QFormerConfig(
                hidden_dropout_prob=dropout, attention_probs_dropout_prob=dropout, **sizes
            )
            config._attn_implementation = "eager"
            # The usual 0.02 suits a width of 768, and would hide the image from a narrow model.
            config.initializer_range *= (768 / config.hidden_size) ** 0.5
            self.vision_projection = nn.Linear(spec.widths[VIT], config.encoder_hidden_size)
            self.qformer = Blip2QFormerModel(config)
            self.query_tokens = nn.Parameter(0.02 * torch.randn(1, queries, config.hidden_size))
            self.language_projection = nn.Linear(config.hidden_size, t5.config.d_model)

    def embed(self, ids: Tensor, mask: Tensor, **arrays: Tensor) -> Embedded:
        if not self.spec.vision:
            return super().embed(ids, mask)
        states = self.qformer(
            query_embeds=self.query_tokens.expand(ids.shape[0], -1, -1),
            encoder_hidden_states=self.vision_projection(arrays["image"]),
        ).last_hidden_state
        return prefixed(self.language_projection(states), self.t5.shared(ids), mask)


MODELS: dict[str, type[T5Answerer]] = {
    "text": T5Answerer,
    "prestu": PreSTU,
    "latr": LaTr,
    "sal": SaL,
    "blip2": Blip2,
}
