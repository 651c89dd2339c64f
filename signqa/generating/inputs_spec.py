"""How a T5 answerer takes its inputs. Training and serving read the same file."""

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from featurestore.records import REGIONS, VIT, WORDS
from signqa.generating.kinds import Kind


class InputSpec(BaseModel, frozen=True):
    """Token limits include the end mark."""

    kind: Kind
    ocr: bool = True
    vision: bool = True
    published: bool = False  # the order, padding and marks of the public checkpoints
    lowercase: bool = False
    question_tokens: int = Field(default=64, ge=3)
    ocr_tokens: int = Field(default=256, ge=2)
    region_tokens: int = Field(default=50, ge=2)
    answer_tokens: PositiveInt = 128
    grid: NonNegativeInt | None = None  # the ViT's patches are averaged to this many a side
    widths: dict[str, PositiveInt] = {}  # of each role's feature vectors
    prompt: str = "question: {question} context: {text}"  # for the kind `text`
    line_break: str = " "  # likewise

    @property
    def roles(self) -> tuple[str, ...]:
        """The stored features that it takes beside the reading."""
        if self.kind == "text":
            return ()
        words = [WORDS] * (self.ocr and (self.published or self.kind == "sal"))
        return (*words, *[REGIONS if self.kind == "sal" else VIT] * self.vision)
