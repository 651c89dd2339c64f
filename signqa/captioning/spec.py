"""What training, export and serving must agree on."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from signqa.captioning import published

SPEC = "captioner.json"
Kind = Literal["hstfg", "phonostfg"]
Edge = Literal["vt", "tv", "tt"]  # vt carries messages from regions to text
Positive = Annotated[int, Field(ge=1)]


class Design(BaseModel):
    """What the user chooses. The defaults are the published HSTFG's."""

    kind: Kind = "hstfg"
    width: Positive = published.WIDTH
    heads: Positive = published.HEADS
    graph_layers: int = Field(default=published.GRAPH_LAYERS, ge=0)
    decoder_layers: Positive = published.DECODER_LAYERS
    edges: list[Edge] = ["vt", "tv", "tt"]
    spatial_bias: bool = True
    confidence_gate: bool = True
    phonology: bool = False
    dropout: float = Field(default=published.DROPOUT, ge=0, lt=1)
    longest: Positive = published.LONGEST

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"the width, {self.width}, is no multiple of {self.heads} heads")
        return self


class Spec(Design):
    """With what the data decides. A stream whose width is 0 is absent."""

    vocabulary: list[str]
    word_width: Positive  # recognition and detection features together
    vector_width: int = 0
    language_width: int = 0
    region_width: int = 0
    needs: dict[str, str | None] = {}
