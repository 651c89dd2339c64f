"""Made-up questions to trace, calibrate and check an export with. No two sets share a shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from export.t5.checkpoint import Trained
from export.t5.model_samples import sample_features
from signqa.generating.inputs import NamedArrays

# A question, and a sign's lines.
Texts = Sequence[tuple[str, str]]
TRACED: Texts = [("Tên gì?", "Cơm tấm | Ba Ghiền"), ("Ở đâu?", "84 Đặng Văn Ngữ | Phú Nhuận")]
CALIBRATED: Texts = [
    ("Quán này bán món gì?", "BÚN CHẢ HÀ NỘI | ĐC: 25 Nguyễn Huệ, Quận 1 | ĐT: 0903 456 789"),
    ("Cửa hàng mở cửa lúc mấy giờ?", "Tạp hoá Cô Tư | Mở cửa 6h30 - 22h | Giao hàng tận nơi"),
    ("Until when is parking forbidden?", "NO PARKING 7:30 - 18:00 | Vehicles will be towed away"),
    ("Who built it?", "National Museum | Built in 1932 by Ernest Hebrard | Tickets $4 (adults)"),
    ("Is the lift working?", "Notice to residents: | the lift is out of order until 9 March."),
    ("What is on sale?", "GRAND SALE! | Sofas, beds & tables at half price | www.example.org"),
    ("How far is the airport?", "Exit 14B | Airport 12 km | Drive slowly and keep your distance"),
]
CHECKED: Texts = [
    ("Số điện thoại của tiệm là số nào?", "Sửa xe máy Thành Đạt | 0287 310 554 | Vá ép, thay nhớt"),
    ("What is this place?", "Public library"),
    ("Which day is the market?", "Farmers market | every Saturday in the church yard"),
]


@dataclass(frozen=True)
class Sample:
    """`spoken` is what the decoder is fed: its start token, and the sign's text."""

    arrays: NamedArrays
    spoken: list[int]


def samples(trained: Trained, texts: Texts) -> list[Sample]:
    inputs, rng = trained.inputs, np.random.default_rng(len(texts))
    return [
        Sample(
            inputs.build(sample_features(inputs.spec, rng, lines), question),
            [inputs.pad, *inputs.encode(" ".join(lines))],
        )
        for question, text in texts
        for lines in [text.split(" | ")]
    ]


@torch.no_grad()
def run_in_pytorch(trained: Trained, sample: Sample) -> tuple[Tensor, Tensor]:
    """The encoder's states where it attends, and the log probabilities after each spoken token."""
    batch = {name: torch.from_numpy(array)[None] for name, array in sample.arrays.items()}
    states, mask = trained.model.encode(**batch)
    logits = trained.model.t5(
        encoder_outputs=(states,),
        attention_mask=mask,
        decoder_input_ids=torch.tensor([sample.spoken]),
        use_cache=False,
    ).logits
    return states[mask != 0], logits[0].log_softmax(1)
