"""The network's sizes, as a checkpoint's shapes give them."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from export.weight_shapes import Shapes

LEVELS = 4
HEADS, ENCODER_HEADS = 8, 4  # no shape shows these
BINS = 7  # along a side of a pooled box
WORD_BINS = 28  # the same for the recogniser, and for masks


@dataclass(frozen=True)
class Sizes:
    """The defaults are the published model's."""

    embedding: int = 96
    depths: tuple[int, ...] = (2, 2, 6, 2)
    swin_heads: tuple[int, ...] = (3, 6, 12, 24)
    width: int = 256
    proposals: int = 300
    stages: int = 6
    classes: int = 2
    dynamic: int = 64
    feed_forward: int = 2048
    tower_layers: int = 3
    mask_code: int = 60
    encoder_layers: int = 3
    encoder_feed_forward: int = 2048
    focal_blocks: int = 3
    focal_heads: int = 8
    state: int = 256

    @property
    def heads_fit(self) -> bool:
        swin = [(self.embedding << level) % heads for level, heads in enumerate(self.swin_heads)]
        return not any([*swin, self.width % HEADS, self.width % self.focal_heads])


def sizes_of(weights: Mapping[str, Tensor]) -> Sizes:
    usual, shapes = Sizes(), Shapes(weights)
    side, count = shapes.side, shapes.count
    swin, stage, words = "backbone.bottom_up", "head.head_series.0", "head.rec_stage"
    blocks = [f"{swin}.layers.{level}.blocks" for level in range(LEVELS)]
    table = "0.attn.relative_position_bias_table"
    encoder = f"{words}.transformer_encoder.layers"
    return Sizes(
        embedding=side(f"{swin}.patch_embed.proj.weight", 0, usual.embedding),
        depths=tuple(map(count, blocks, usual.depths)),
        swin_heads=tuple(
            side(f"{own}.{table}", 1, heads)
            for own, heads in zip(blocks, usual.swin_heads, strict=True)
        ),
        width=side("pos_embeddings.weight", 1, usual.width),
        proposals=side("pos_embeddings.weight", 0, usual.proposals),
        stages=count("head.head_series", usual.stages),
        classes=side(f"{stage}.class_logits.weight", 0, usual.classes),
        dynamic=side(f"{stage}.inst_interact.norm1.weight", 0, usual.dynamic),
        feed_forward=side(f"{stage}.linear1.weight", 0, usual.feed_forward),
        tower_layers=count(f"{stage}.cls_module", 2 * usual.tower_layers) // 2,
        mask_code=side(f"{stage}.mask_logits.weight", 0, usual.mask_code),
        encoder_layers=count(encoder, usual.encoder_layers),
        encoder_feed_forward=side(f"{encoder}.0.linear1.weight", 0, usual.encoder_feed_forward),
        focal_blocks=count(f"{words}.TLSAM", usual.focal_blocks),
        focal_heads=side(f"{words}.TLSAM.{table}", 1, usual.focal_heads),
        state=side(f"{words}.seq_decoder.seq_decoder.attn.v", 0, usual.state),
    )
