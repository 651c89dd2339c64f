"""Random weights that find and spell words, for tests and timings without the published file."""

import numpy as np
import torch

from export.swintextspotter.eager import eager_networks
from export.swintextspotter.model import SwinTextSpotter
from export.swintextspotter.sizes import Sizes
from export.swintextspotter.stages import Stage
from signqa.backends.graph import Array
from signqa.spotting.alphabet import END
from signqa.spotting.finding import detector_feed
from signqa.spotting.spec import DETECTOR, SpotterSpec


@torch.no_grad()
def seeded_spotter(sizes: Sizes, seed: int = 0) -> SwinTextSpotter:
    """Each layer keeps its input's scale. Boxes are word-sized, and words are short."""
    with torch.device("meta"):
        model = SwinTextSpotter(sizes)
    model.to_empty(device="cpu").eval()
    generator = torch.Generator().manual_seed(seed)
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            tensor.zero_()
        elif tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5, generator=generator)
        elif name.endswith(("weight", "running_var", "explained_variances")):
            tensor.uniform_(0.8, 1.2, generator=generator)
        else:
            tensor.normal_(0, 0.1, generator=generator)

    model.pos_embeddings.weight.normal_(0, 2, generator=generator)
    boxes = model.init_proposal_boxes.weight.uniform_(generator=generator)
    boxes[:, 2:] = 0.04 + boxes[:, 2:] ** 3 * torch.tensor([0.8, 0.4])
    for stage in model.modules():
        if isinstance(stage, Stage):
            stage.bboxes_delta.weight *= 0.1
            stage.self_attn.out_proj.weight *= 0.3  # or the proposals soon become alike
    model.mask_encoding.components *= 3
    model.mask_encoding.means += 1

    speller = model.head.rec_stage.seq_decoder
    step = speller.seq_decoder
    step.embedding.weight *= 10
    step.rnn.weight_ih *= 3  # or all words are spelled alike
    # One unit of the GRU rises with each step, and votes for the end.
    for weights in step.rnn.parameters():
        weights[:: sizes.state] = 0
    step.rnn.bias_ih[sizes.state :: sizes.state] = torch.tensor([2.5, 5.0])
    step.out.weight[END] = 0
    step.out.weight[END, 0] = 6
    return model


@torch.no_grad()
def fit_scores(
    model: SwinTextSpotter, spec: SpotterSpec, photo: Array, words: int, empty: Array | None = None
) -> None:
    """That many of the photo's proposals then pass, and those of `empty` score much less."""
    last = model.head.head_series[-1]

    def scored(image: Array) -> torch.Tensor:
        features = eager_networks(model)[DETECTOR](detector_feed(spec, image))["features"]
        return last.cls_module(torch.tensor(features))

    own, layer = scored(photo), last.class_logits
    if empty is not None:
        both = torch.cat([own, scored(empty)])
        wanted = torch.tensor([2.0, -2.0]).repeat_interleave(len(own))
        both -= both.mean(0)
        ridge = both.T @ both + torch.eye(both.shape[1])
        layer.weight[:] = torch.linalg.solve(ridge, both.T @ wanted)
    best = np.sort((own @ layer.weight[0]).numpy())[::-1]
    # The second class scores a little less, so the best proposals are selected twice.
    layer.weight[1:] = layer.weight[0]
    layer.bias[:] = -float(best[words - 1 : words + 1].mean()) - 0.2 * torch.arange(len(layer.bias))
