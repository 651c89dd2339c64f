"""What training, export and serving must agree on."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

SPEC = "captioner.json"
Kind = Literal["hstfg", "phonostfg"]
Edge = Literal["vt", "tv", "tt"]  # vt carries messages from regions to text
Positive = Annotated[int, Field(ge=1)]


class Design(BaseModel):
    """What the user chooses. The defaults are the published HSTFG's."""

    kind: Kind = "hstfg"
    width: Positive = 768
    heads: Positive = 8
    graph_layers: int = Field(default=3, ge=0)
    decoder_layers: Positive = 4
    edges: list[Edge] = ["vt", "tv", "tt"]
    spatial_bias: bool = True
    confidence_gate: bool = True
    phonology: bool = False
    dropout: float = Field(default=0.1, ge=0, lt=1)
    longest: Positive = 64  # tokens in a caption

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
