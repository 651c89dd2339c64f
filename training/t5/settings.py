"""A T5 training run's settings. The defaults are the ViSignVQA paper's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from signqa.errors import SignqaError
from signqa.generating.kinds import VIT5, Kind

if TYPE_CHECKING:
    from signqa.generating.inputs_spec import InputSpec


@dataclass(frozen=True)
class Plan:
    """A run resumes only under the same plan."""

    kind: Kind
    t5: str = VIT5
    start: str | None = None
    batch: int = 128
    rate: float = 3e-5
    weight_decay: float = 1e-4
    dropout: float = 0.2
    from_scratch: bool = False
    ocr: bool = True
    vision: bool = True
    lowercase: bool = True
    ocr_tokens: int = 256
    grid: int | None = None
    generated: int = 0
    as_read: bool = False
    split_ocr: bool = False
    queries: int = 64
    qformer_layers: int = 12

    @property
    def spec(self) -> "InputSpec":
        from signqa.generating.inputs_spec import InputSpec  # here, as `--help` imports this file

        return InputSpec.model_validate(self, from_attributes=True)

    def check(self) -> None:
        """Refuses settings that cannot go together."""
        if self.start and self.t5 != VIT5:
            raise SignqaError("give --t5 or --start, not both: a trained model has its own T5")
        if self.split_ocr and self.kind != "prestu":
            raise SignqaError("--split-ocr is PreSTU's pre-training: use `signqa train prestu`")
        if self.split_ocr and (self.generated or self.as_read or not self.ocr):
            raise SignqaError("--split-ocr does not go with --generated, --as-read or --no-ocr")
        if self.kind == "sal" and (self.generated or self.as_read):
            raise SignqaError(
                "SaL takes each word's stored features, so it cannot use --generated or --as-read"
            )
