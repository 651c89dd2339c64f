"""The mix of generated, photo-less and real examples that the answerer trains on."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

from featurestore.records import Reading
from signqa.answering.context import context_of
from signqa.answering.inputs import InputBuilder, Window
from signqa.errors import SignqaError
from signqa.pipeline import Pipeline
from training.answerer.noise import misread, retype
from training.answerer.targets import Target, generated_targets, labelled_targets
from training.answerer.text_only import TextQuestion, imagine_reading, load_text_questions, unplaced
from training.labelled import LabelledPhoto, LabelledQuestion
from training.signs.generate import generate

# Most examples are cut to this many words, as long ones cost more and teach no more.
_USUAL_WORDS, _MOST_WORDS = 48, 112

Draft = tuple[Reading, str, list[Target]]


@dataclass(frozen=True)
class Example:
    """The targets' spans are positions in the window."""

    window: Window
    targets: list[Target]


@dataclass
class Sources:
    """`readings` holds the reader's output for each of `photos`, once there is any."""

    photos: list[LabelledPhoto]
    readings: list[Reading]
    text_only: list[list[TextQuestion]]

    def draw(self, inputs: InputBuilder, progress: float, rng: random.Random) -> Example:
        """Real photos gain ground as `progress` goes from 0 to 1."""
        text_only = bool(self.text_only) * (0.42 - 0.3 * progress)
        shares = 0.45, text_only, bool(self.photos) * (0.15 + 0.3 * progress)
        source = rng.choices((self._generated, self._text_only, self._real), shares)[0]
        for _ in range(20):
            if (draft := source(rng)) and (example := _example(draft, inputs, rng)):
                return example
        return self.draw(inputs, progress, rng)

    def _generated(self, rng: random.Random) -> Draft | None:
        reading, questions = generate(rng)
        if not questions:
            return None
        reading, question = misread(reading, rng), rng.choice(questions)
        return reading, question.text, generated_targets(context_of(reading), question)

    def _text_only(self, rng: random.Random) -> Draft:
        own = max(rng.choices(self.text_only, k=2), key=len)
        strangers = rng.choices(self.text_only, k=rng.randint(0, 3))
        reading = imagine_reading(own, [rng.choice(rows).answer for rows in strangers], rng)
        row = rng.choice(own)
        question = LabelledQuestion(question=row.question, answers=[row.answer])
        return reading, row.question, labelled_targets(context_of(reading), question, False)

    def _real(self, rng: random.Random) -> Draft | None:
        index = rng.randrange(len(self.photos))
        photo = self.photos[index]
        was_read = bool(self.readings) and (rng.random() < 0.7 or not photo.lines)
        reading = self.readings[index] if was_read else unplaced(photo.lines)
        if not (photo.qa and reading.lines):
            return None
        if rng.random() < 0.6:
            reading = misread(reading, rng)
        question = rng.choice(photo.qa)
        return reading, question.question, labelled_targets(context_of(reading), question, was_read)


def load_sources(
    photos: list[LabelledPhoto], questions: Path | None, pipeline: Pipeline
) -> Sources:
    """Reads the photos, so that the answerer learns from the reader's own mistakes."""
    text_only, readings = load_text_questions(questions) if questions else [], []
    for photo, outcome in zip(photos, pipeline.read_stream(p.image for p in photos), strict=True):
        if isinstance(outcome, SignqaError):
            raise SignqaError(f"{photo.image}: {outcome}")
        readings.append(outcome.reading)
    return Sources(photos, readings, text_only)


def _example(draft: Draft, inputs: InputBuilder, rng: random.Random) -> Example | None:
    reading, question, targets = draft
    context = context_of(reading)
    if not (targets and context.words):
        return None
    span = rng.choice(targets).span
    size = _USUAL_WORDS if span and rng.random() < 0.85 else _MOST_WORDS
    first, last = span or (0, 0)
    latest = min(first, max(len(context.words) - size, 0))
    start = rng.randint(min(max(last + 1 - size, 0), latest), latest)
    covers = range(start, min(start + size, len(context.words)))
    window = inputs.window(context, retype(question, rng), covers)
    shift = window.offset - start
    targets = [
        replace(target, span=target.span and (target.span[0] + shift, target.span[1] + shift))
        for target in targets
        if not target.span or (target.span[0] in covers and target.span[1] in covers)
    ]
    return Example(window, targets) if targets else None
