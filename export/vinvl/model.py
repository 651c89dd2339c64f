"""VinVL's object and attribute detector, laid out as its checkpoint is."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from export.vinvl.resnext import Stem, layer
from export.vinvl.steps import Describer, Labeller, Proposer
from signqa.vision.vinvl import BOXES_AT_ONCE


@dataclass(frozen=True)
class Sizes:
    """The defaults are X152-C4's. The fourth layer runs on each box."""

    stem: int = 64
    depths: tuple[int, ...] = (3, 8, 36, 3)
    inner: tuple[int, ...] = (256, 512, 1024, 2048)
    widths: tuple[int, ...] = (256, 512, 1024, 2048)
    groups: int = 32
    anchors: int = 15
    labels: int = 1595  # with the background
    attributes: int = 525  # with "none"
    label_width: int = 256
    attribute_width: int = 512


def _holder(**parts: nn.Module) -> Any:
    return nn.Sequential(OrderedDict(parts))


class VinVL(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, (*_, mapped, width) = sizes, sizes.widths
        shapes = zip(sizes.depths, (sizes.stem, *sizes.widths), sizes.inner, sizes.widths)  # noqa: B905
        layers = {
            f"layer{number}": layer(*shape, sizes.groups, stride=min(number, 2))
            for number, shape in enumerate(shapes, 1)
        }
        head = _holder(layer4=layers.pop("layer4"))
        self.backbone = _holder(body=_holder(stem=Stem(sizes.stem), **layers))
        anchors = nn.Module()
        anchors.register_buffer("0", torch.zeros(sizes.anchors, 4))
        self.rpn = _holder(
            anchor_generator=_holder(cell_anchors=anchors),
            head=_holder(
                conv=nn.Conv2d(mapped, mapped, 3, padding=1),
                cls_logits=nn.Conv2d(mapped, sizes.anchors, 1),
                bbox_pred=nn.Conv2d(mapped, 4 * sizes.anchors, 1),
            ),
        )
        # VinVL's features are of the proposals themselves, so `bbox_pred` is loaded and not run.
        predictor = _holder(
            cls_score=nn.Linear(width, sizes.labels), bbox_pred=nn.Linear(width, 4 * sizes.labels)
        )
        box = _holder(feature_extractor=_holder(head=head), predictor=predictor)
        self.roi_heads = _holder(box=box)
        self.attribute = _holder(
            predictor=_holder(
                cls_embedding=nn.Embedding(sizes.labels, sizes.label_width),
                fc_attr=nn.Linear(width + sizes.label_width, sizes.attribute_width),
                attr_score=nn.Linear(sizes.attribute_width, sizes.attributes),
            )
        )

    def steps(self) -> tuple[Proposer, Describer, Labeller]:
        """They share this model's weights."""
        box = self.roi_heads.box
        blocks = box.feature_extractor.head.layer4
        return (
            Proposer(self.backbone.body, self.rpn, blocks[0].conv1),
            Describer(blocks),
            Labeller(box.predictor.cls_score, self.attribute.predictor),
        )

    def forward(self, photos: Sequence[Tensor]) -> list[tuple[Tensor, ...]]:
        """Takes resized RGB bytes (H, W, 3) of any sizes. None is padded, which would change it.

        Gives each photo's corners as fractions, label scores, features and attribute scores.
        """
        propose, describe, label = self.steps()
        results: list[tuple[Tensor, ...]] = []
        for photo in photos:
            *maps, boxes, found = propose(photo[None])
            boxes = boxes[found][None]
            features = torch.cat([describe(*maps, x) for x in boxes.split(BOXES_AT_ONCE, 1)], 1)
            labels, attributes = label(boxes, features)
            corners = boxes / boxes.new_tensor(photo.shape[1::-1] * 2)
            results.append((corners[0], labels[0], features[0], attributes[0]))
        return results
