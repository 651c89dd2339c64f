"""What a T5 answerer trains on: real questions, generated ones, and PreSTU's split text."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from featurestore.records import Reading
from signqa.answering.context import Context, context_of
from signqa.answering.decoding import COLOUR_KINDS, YES_NO
from signqa.features import Features
from signqa.language.colours import PALETTE
from signqa.scoring.answers import UNWRITTEN_TYPES, share_found
from training.answerer.examples import generated_draft, text_only_draft
from training.answerer.noise import misread
from training.answerer.targets import Target, labelled_targets
from training.answerer.text_only import TextOnly
from training.labelled import LabelledQuestion
from training.stored import StoredPhoto

SPLIT_PROMPT = "Đọc phần chữ còn lại"  # "Read the rest of the text"
# Longer readings cost more and teach no more, so few are kept.
_USUAL_WORDS, _LONG_SHARE = 50, 0.15
_TEXT_ONLY_SHARE = 0.25


@dataclass(frozen=True)
class Example:
    """`photo` gives the arrays. The first answer is the one to learn; none means null."""

    photo: StoredPhoto
    reading: Reading
    qa: LabelledQuestion

    def features(self, arrays_of: Callable[[StoredPhoto], Features]) -> Features:
        own = self.reading
        return Features(own.width, own.height, own.lines, arrays_of(self.photo).arrays)

    @property
    def answer(self) -> str:
        return next(iter(self.qa.answers), "")


def labelled(photos: Sequence[StoredPhoto]) -> list[Example]:
    """Of several accepted answers, the one that the reading holds most of comes first."""
    examples = []
    for photo in photos:
        texts = [line.text for line in photo.reading.lines]
        for qa in photo.qa:
            answers = qa.answers
            if len(answers) > 1 and qa.type not in UNWRITTEN_TYPES:
                answers = sorted(answers, key=lambda answer: -share_found([answer], texts))
            examples.append(
                Example(photo, photo.reading, qa.model_copy(update={"answers": answers}))
            )
    return examples


def as_read(examples: Sequence[Example], rng: random.Random) -> Iterator[Example]:
    """Each answer as the reading spells it, after more misreading; none that it lacks.

    A small model that is shown answers which it cannot copy learns them by heart.
    """
    for example in examples:
        reading, qa = example.reading, example.qa
        if qa.type in UNWRITTEN_TYPES:
            yield example
        elif reading.lines:
            reading = misread(reading, rng) if rng.random() < 0.7 else reading
            context = context_of(reading)
            if targets := labelled_targets(context, qa, coloured=True):
                yield Example(
                    example.photo, reading, _qa(qa.question, context, rng.choice(targets))
                )


def generated(
    count: int, text_only: TextOnly, lenders: Sequence[StoredPhoto], rng: random.Random
) -> list[Example]:
    """Synthetic signs, and signs imagined for questions that have no photo.

    Each borrows a real photo's ViT features, which would otherwise mark it as generated.
    """
    examples: list[Example] = []
    while len(examples) < count:
        imagined = text_only and rng.random() < _TEXT_ONLY_SHARE
        draft = text_only_draft(text_only, rng) if imagined else generated_draft(rng)
        if draft is None or not draft[2]:
            continue
        reading, question, targets = draft
        context = context_of(reading)
        if len(context.words) <= _USUAL_WORDS or rng.random() < _LONG_SHARE:
            qa = _qa(question, context, rng.choice(targets))
            examples.append(Example(rng.choice(lenders), reading, qa))
    return examples


def _qa(question: str, context: Context, target: Target) -> LabelledQuestion:
    if target.kind == "span" and target.span:
        answers = [context.quote(*target.span)]
    elif target.kind in COLOUR_KINDS and target.span:
        colours = context.colours[context.words[target.span[0]].line]
        answers = [f"màu {PALETTE[colours[COLOUR_KINDS.index(target.kind)]][0]}"]
    else:
        answers = [] if target.kind == "null" else [YES_NO.get(target.kind, target.kind)]
    return LabelledQuestion(question=question, answers=answers)


def split_text(photos: Sequence[StoredPhoto], rng: random.Random) -> Iterator[Example]:
    """PreSTU's pre-training: given the words up to a random point, write the rest."""
    for photo in photos:
        lines = [line.text.split() for line in photo.reading.lines]
        if not (words := [word for line in lines for word in line]):
            continue
        cut = left = rng.randrange(len(words))
        given = []
        for line, own in zip(photo.reading.lines, lines, strict=True):
            if left > 0:
                given.append(replace(line, text=" ".join(own[:left])))
            left -= len(own)
        qa = LabelledQuestion(question=SPLIT_PROMPT, answers=[" ".join(words[cut:])])
        yield Example(photo, replace(photo.reading, lines=tuple(given)), qa)
