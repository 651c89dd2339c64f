"""From a word's pooled cells to the map that the speller reads."""

import torch
from torch import Tensor, nn

from export.swintextspotter.layers import Attention, DynamicConv, Interaction, conv_norm_relu
from export.swintextspotter.sizes import BINS, ENCODER_HEADS, Sizes
from export.swintextspotter.speller import Speller
from export.swintextspotter.windows import FocalBlock, FocalBlocks


class EncoderLayer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.self_attn = Attention(sizes.width, ENCODER_HEADS)
        self.linear1 = nn.Linear(sizes.width, sizes.encoder_feed_forward)
        self.linear2 = nn.Linear(sizes.encoder_feed_forward, sizes.width)
        self.norm1, self.norm2 = nn.LayerNorm(sizes.width), nn.LayerNorm(sizes.width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm1(x + self.self_attn(x, x))
        mixed: Tensor = self.norm2(x + self.linear2(self.linear1(x).relu()))
        return mixed


class Recognition(Interaction):
    """The proposal's features gate the word's map at three scales."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes, DynamicConv(sizes))
        width = sizes.width

        def doubling(*more: nn.Module) -> nn.Module:
            return nn.Sequential(nn.Upsample(scale_factor=2.0), *conv_norm_relu(width), *more)

        self.k_encoder = nn.ModuleList(nn.Sequential(*conv_norm_relu(width, 2)) for _ in range(2))
        self.k_decoder_rec = nn.ModuleList(doubling() for _ in range(2))
        self.k_decoder_det = nn.ModuleList(
            doubling(nn.Conv2d(width, width, 3, 1, 1)) for _ in range(2)
        )
        self.k_decoder_det.append(nn.Sequential(nn.Identity(), *conv_norm_relu(width)))
        self.pos_encoder = nn.ParameterDict({"pe": torch.zeros(BINS**2, 1, width)})
        layers = nn.Sequential(*(EncoderLayer(sizes) for _ in range(sizes.encoder_layers)))
        self.transformer_encoder = nn.ModuleDict({"layers": layers})
        self.TLSAM = FocalBlocks(
            *(FocalBlock(width, sizes.focal_heads) for _ in range(sizes.focal_blocks))
        )
        self.seq_decoder = Speller(sizes)

    def forward(self, fine: Tensor, queries: Tensor, selected: Tensor) -> Tensor:
        middle = self.k_encoder[0](fine)
        coarse = self.k_encoder[1](middle)
        cells = coarse.permute(0, 2, 3, 1).flatten(1, 2)
        cells = self.refine(cells, self.among(queries, selected), cells)
        cells = self.transformer_encoder["layers"](cells + self.pos_encoder["pe"][:, 0])
        gate = cells.unflatten(1, (BINS, BINS)).permute(0, 3, 1, 2)
        x = coarse * gate.sigmoid()
        for step, skip in enumerate((middle, fine)):
            gate = self.k_decoder_det[step](gate) + skip
            x = (self.k_decoder_rec[step](x) + skip) * gate.sigmoid()
        maps: Tensor = self.TLSAM(self.k_decoder_det[2](x))
        return maps
