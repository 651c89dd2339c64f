"""The mix of generated, photo-less and real examples that the answerer trains on."""

import random
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

from featurestore.records import Reading
from signqa.answering.context import context_of
from signqa.answering.inputs import InputBuilder, Window
from signqa.text import strip_marks
from training.answerer.noise import crowd, misread
from training.answerer.targets import Target, generated_targets, labelled_targets
from training.answerer.text_only import TextOnly, break_into_lines, imagine_reading, unplaced
from training.labelled import LabelledQuestion
from training.signs.generate import generate
from training.stored import StoredPhoto

# Most examples are cut to this many words, as long ones cost more and teach no more.
_USUAL_WORDS, _MOST_WORDS = 48, 112
# Where the text lacks the answer to a question on people or things, it was never in the text.
_ABOUT_THE_SCENE = re.compile(r"^(?!.*(?:chữ|biển|bảng|tên)).*(?:người|cô gái|đang|chiếc)")

Draft = tuple[Reading, str, list[Target]]


@dataclass(frozen=True)
class Example:
    """The targets' spans are positions in the window."""

    window: Window
    targets: list[Target]


@dataclass
class Sources:
    """Each photo comes with the reader's output, so that the answerer learns its mistakes."""

    photos: Sequence[StoredPhoto]
    text_only: TextOnly

    def draw(self, inputs: InputBuilder, progress: float, rng: random.Random) -> Example:
        """Real photos gain ground as `progress` goes from 0 to 1."""
        text_only = bool(self.text_only) * (0.42 - 0.2 * progress)
        shares = 0.48, text_only, bool(self.photos) * (0.1 + 0.2 * progress)
        imagined, real = partial(text_only_draft, self.text_only), partial(_real_draft, self.photos)
        [source] = rng.choices((generated_draft, imagined, real), shares)
        for _ in range(20):
            if (draft := source(rng)) and (example := _example(draft, inputs, rng)):
                return example
        return self.draw(inputs, progress, rng)

    def questions(self) -> list[str]:
        """The text of all the questions that were not generated."""
        labelled = [qa.question for photo in self.photos for qa in photo.qa]
        return labelled + [row.question for own in self.text_only for row in own]


def generated_draft(rng: random.Random) -> Draft | None:
    reading, questions = generate(rng)
    if not questions:
        return None
    question = rng.choice(questions)
    # A list of goods changes no answer that is a number.
    is_number = question.spans and sum(map(str.isdigit, question.spans[0])) > 2
    if is_number and rng.random() < 0.3:
        reading = crowd(reading, rng)
    reading = misread(reading, rng)
    return reading, question.text, generated_targets(context_of(reading), question)


def text_only_draft(text_only: TextOnly, rng: random.Random) -> Draft:
    own = max(rng.choices(text_only, k=2), key=len)
    row = rng.choice(own)
    if row.ocr is None:
        strangers = map(rng.choice, rng.choices(text_only, k=rng.randint(0, 3)))
        others = [other.answer for other in strangers if other.ocr is None]
        reading = imagine_reading(own, others, rng)
    else:
        reading = break_into_lines(row.ocr, rng)
    question = LabelledQuestion(question=row.question, answers=[row.answer])
    targets = labelled_targets(context_of(reading), question, False)
    if row.ocr is not None and "màu gì" in row.question:
        targets = []  # any match is by chance, as `hồng` matches HƯƠNG
    if not targets and _ABOUT_THE_SCENE.search(row.question) and rng.random() < 0.2:
        targets = [Target("null")]
    return reading, row.question, targets


def _real_draft(photos: Sequence[StoredPhoto], rng: random.Random) -> Draft | None:
    photo = rng.choice(photos)
    was_read = rng.random() < 0.75 or not photo.lines
    reading = photo.reading if was_read else unplaced(photo.lines)
    if not (photo.qa and reading.lines):
        return None
    if rng.random() < 0.6:
        reading = misread(reading, rng)
    question = rng.choice(photo.qa)
    return reading, question.question, labelled_targets(context_of(reading), question, was_read)


def _example(draft: Draft, inputs: InputBuilder, rng: random.Random) -> Example | None:
    reading, question, targets = draft
    context = context_of(reading)
    if not (targets and context.words):
        return None
    kind, span = astuple(rng.choice(targets))
    # If only answers with a span were cut short, a long text would come to mean "no answer".
    can_cut = span or kind in ("null", "no")
    size = _USUAL_WORDS if can_cut and rng.random() < 0.65 else _MOST_WORDS
    first, last = span or (0, 0)
    latest = min(first, max(len(context.words) - size, 0))
    start = rng.randint(min(max(last + 1 - size, 0), latest), latest)
    covers = range(start, min(start + size, len(context.words)))
    # Restoring diacritics makes mistakes of its own.
    window = inputs.window(
        context, strip_marks(question) if rng.random() < 0.2 else question, covers
    )
    shift = window.offset - start
    targets = [
        replace(target, span=target.span and (target.span[0] + shift, target.span[1] + shift))
        for target in targets
        if not target.span or (target.span[0] in covers and target.span[1] in covers)
    ]
    return Example(window, targets) if targets else None
