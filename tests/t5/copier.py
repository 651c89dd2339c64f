"""A tiny T5 that has half learnt to copy from signs, so that drafts are both taken and refused."""

import random

import numpy as np
import torch

from export.t5.model_samples import sample_features
from signqa.generating.inputs import stack
from tests.t5.tiny_models import tiny_trained

WORDS = ["bún", "cơm", "chè", "đỏ", "xanh", "vàng", "đen", "trái", "phải", "bên", "nào", "sáng"]
COPY, NAME, NOTHING = "món", "tên", "xe"  # the questions
ITS_NAME = "phở bò hoàng gia"
_EXAMPLE_SIGN = "PHỞ BÒ HOÀNG GIA ĐC: 25 Nguyễn Huệ, Quận 1 ĐT: 0903 456 789"


def train_copier(steps=150):
    trained = tiny_trained("text", answer_tokens=24, lowercase=True, prompt="{question} {text}")
    model, inputs, rng = trained.model, trained.inputs, random.Random(0)
    optimiser = torch.optim.Adam(model.parameters())
    for step in range(steps):
        optimiser.param_groups[0]["lr"], rows = 0.015 * (1 - step / steps), []
        for question in [COPY] * 9 + [NAME] * 5 + [NOTHING] * 2:
            text = run_of_words(rng)
            shown = text if question == COPY else rng.choice([text, text, ITS_NAME, _EXAMPLE_SIGN])
            labels = np.array(inputs.target({COPY: text, NAME: ITS_NAME, NOTHING: ""}[question]))
            arrays = inputs.build(photo(trained, shown), question)
            rows.append(arrays | {"labels": labels, "label_mask": np.ones_like(labels)})
        model(**{name: torch.tensor(x) for name, x in stack(rows).items()}).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
    return trained


def run_of_words(rng):
    start = rng.randrange(len(WORDS))
    return " ".join((WORDS * 2)[start : start + rng.randint(1, 6)])


def photo(trained, *lines):
    return sample_features(trained.inputs.spec, np.random.default_rng(0), lines)


def varied_queries(trained, count):
    """Signs of up to four lines, which often start alike and then differ."""
    rng = random.Random(1)
    return [
        (
            photo(trained, *(run_of_words(rng) for _ in range(number % 5))),
            rng.choice([COPY, COPY, COPY, NAME, NOTHING, "quán gì"]),
        )
        for number in range(count)
    ]


def generated(trained, query, **options):
    """The tokens that transformers' `generate` gives for this query alone."""
    batch = stack([trained.inputs.build(*query)])
    return trained.model.generate(batch, **options)[0, 1:].tolist()


def searches(answerer, queries):
    return [x.result(60) for x in list(map(answerer.generate, answerer.encode(queries)))]
