"""SwinTextSpotter's inference, as the three networks that `signqa.spotting` runs."""

from pathlib import Path

import torch
from torch import Tensor, nn

from export.checkpoint_file import load_strictly, read_checkpoint
from export.swintextspotter.backbone import Pyramid
from export.swintextspotter.layers import conv_norm_relu
from export.swintextspotter.pooling import as_table, pool
from export.swintextspotter.recognition import Recognition
from export.swintextspotter.sizes import BINS, LEVELS, WORD_BINS, Sizes, sizes_of
from export.swintextspotter.stages import Stage
from signqa.errors import SignqaError

_MEAN, _DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_READ_FROM = 0.4  # the recogniser sees the cells where the mask is above this
# Tables that follow from the window's size, and a layer that is saved but never run.
_UNUSED = r"\.relative_position_index(_0)?$|^head\.rec_stage\.encoder_layer\."


class Head(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()

        def convolutions(*dilations: int) -> nn.Module:
            layers = (conv_norm_relu(sizes.width, dilation=own) for own in dilations)
            return nn.Sequential(*(layer for three in layers for layer in three))

        self.conv = nn.ModuleList(convolutions(2, 4, 1) for _ in range(LEVELS))
        self.head_series = nn.ModuleList(Stage(sizes) for _ in range(sizes.stages))
        self.cnn = convolutions(1, 1)
        self.rec_stage = Recognition(sizes)


class MaskCode(nn.Module):
    """Whitened principal components."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.components = nn.Parameter(torch.zeros(length, WORD_BINS**2))
        self.explained_variances = nn.Parameter(torch.zeros(length))
        self.means = nn.Parameter(torch.zeros(WORD_BINS**2))

    def forward(self, codes: Tensor) -> Tensor:
        logits = (codes * self.explained_variances.sqrt()) @ self.components + self.means
        return torch.unflatten(logits.sigmoid(), 1, (WORD_BINS, WORD_BINS))


class SwinTextSpotter(nn.Module):
    """The methods' arguments are the graphs' inputs. Boxes are in pixels of the resized photo."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.backbone = Pyramid(sizes)
        self.pos_embeddings = nn.Embedding(sizes.proposals, sizes.width)
        self.init_proposal_boxes = nn.Embedding(sizes.proposals, 4)
        self.mask_encoding = MaskCode(sizes.mask_code)
        self.head = Head(sizes)

    def detector(self, photo: Tensor, size: Tensor) -> dict[str, Tensor]:
        """`photo` is padded RGB bytes in blocks: (rows, 32, columns, 32, 3)."""
        maps = self.backbone(_normalised(photo.flatten(2, 3).flatten(0, 1), size))
        # The means take in the padding, and come before the dilated convolutions.
        features = sum((level.mean((2, 3)) for level in maps), self.pos_embeddings.weight)
        levels = as_table([conv(x) + x for conv, x in zip(self.head.conv, maps, strict=True)])
        first = self.init_proposal_boxes.weight
        centres, sides = first[:, :2], first[:, 2:]
        boxes = torch.cat([(centres - 0.5 * sides) * size, (centres + 0.5 * sides) * size], 1)
        for stage in self.head.head_series:
            features, boxes = stage(features, boxes, pool(levels, size, boxes, BINS))
        assert isinstance(stage, Stage)
        return {
            "levels": levels,
            "scores": stage.class_logits(stage.cls_module(features)).sigmoid(),
            "boxes": boxes,
            "masks": self.mask_encoding(stage.mask_logits(stage.mask_module(features))),
            "features": features,
        }

    def recogniser(
        self,
        levels: Tensor,
        size: Tensor,
        selected: Tensor,
        queries: Tensor,
        boxes: Tensor,
        masks: Tensor,
    ) -> dict[str, Tensor]:
        """`queries` are the features of the words to read, and `selected` those they attend to."""
        cells = torch.unflatten(pool(levels, size, boxes, WORD_BINS), 1, (WORD_BINS, WORD_BINS))
        maps = self.head.rec_stage(self.head.cnn(cells.permute(0, 3, 1, 2)), queries, selected)
        maps = maps * (masks > _READ_FROM).to(maps)[:, None]
        memory, keys = self.head.rec_stage.seq_decoder(maps)
        return {"memory": memory, "keys": keys, "features": maps.mean((2, 3))}

    def step(
        self, memory: Tensor, keys: Tensor, symbols: Tensor, state: Tensor
    ) -> dict[str, Tensor]:
        logits, state = self.head.rec_stage.seq_decoder.seq_decoder(memory, keys, symbols, state)
        return {"logits": logits, "next_state": state}


def load_spotter(path: Path) -> SwinTextSpotter:
    weights = read_checkpoint(path, "model")
    with torch.device("meta"):
        model = SwinTextSpotter(sizes_of(weights))
    load_strictly(model, weights, path, _UNUSED)
    if not model.sizes.heads_fit:
        raise SignqaError(f"{path} has widths that its attention heads do not divide")
    return model


def _normalised(photo: Tensor, size: Tensor) -> Tensor:
    """The padding is zero after normalising, not black."""
    pixels = photo.permute(2, 0, 1)[None].to(size)
    mean, deviation = (size.new_tensor(values)[:, None, None] for values in (_MEAN, _DEVIATION))
    rows, columns = (torch.arange(side, device=size.device).to(size) for side in photo.shape[:2])
    inside = (rows < size[1]).to(size)[:, None] * (columns < size[0]).to(size)
    return (pixels - mean) / deviation * inside
