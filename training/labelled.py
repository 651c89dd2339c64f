"""Real photos with transcripts and questions, from a gold file."""

from pathlib import Path

from pydantic import BaseModel

from signqa.errors import SignqaError
from signqa.tables.gold import GoldPhoto, read_gold
from signqa.tables.photo_folder import PhotoFolder


class LabelledQuestion(BaseModel):
    """No answers means that the photo does not say."""

    question: str
    answers: list[str]
    type: str = ""


class LabelledPhoto(BaseModel):
    image: Path
    lines: list[str] = []
    qa: list[LabelledQuestion] = []


def load_labelled(labels: Path, images: Path) -> list[LabelledPhoto]:
    """Takes every layout that `signqa evaluate` takes."""
    photos, folder = [], PhotoFolder(images)
    for gold in read_gold(labels):
        image = folder.locate(gold.image)
        if not (isinstance(image, Path) and image.is_file()):
            raise SignqaError(f"{labels} {gold.place}: no such photo: {images / gold.image}")
        photos.append(LabelledPhoto(image=image, lines=gold.lines, qa=questions_of(gold)))
    return photos


def questions_of(gold: GoldPhoto) -> list[LabelledQuestion]:
    return [
        LabelledQuestion(question=own.question, answers=list(own.answers), type=own.type)
        for own in gold.questions
    ]
