"""What the routes know of the models and stages, wherever those run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from signqa.answerers import OnText
from signqa.answering.prediction import Prediction
from signqa.errors import SignqaError
from signqa.features import Needs
from signqa.results import Answer, Caption, ReadResult
from signqa.storing.cached_reader import Stored, Upload
from signqa.storing.feature_supply import Wanted

if TYPE_CHECKING:  # which imports Ray
    from serving.stage import Metered

# The groups of models. In the split placement each is a deployment.
DETECT, ENCODE, DECODE = ROLES = "detect", "encode", "decode"


class OutOfStep(SignqaError):
    """During a rollout, a request met two releases of a model. It has to start again."""


class Card(NamedTuple):
    """An answerer, or the captioner. One that `screens` settles some questions as it encodes."""

    name: str
    fingerprint: str
    needs: Needs
    deferred: bool = False
    screens: bool = False


class Job(NamedTuple):
    """A photo with the features that this very model needs. No other model may take it."""

    card: Card
    photo: ReadResult
    question: str = ""


@dataclass(frozen=True)
class Lineup:
    """`makers` are fingerprints by role of features. `mixed` means that a rollout is under way."""

    makers: Mapping[str, str] = field(default_factory=dict)
    read_batch: int = 0
    answerers: Mapping[str, Card] = field(default_factory=dict)
    captioner: Card | None = None
    mixed: bool = False


class Stages(Protocol):
    """The models' work, in this process or in other deployments."""

    @property
    def lineup(self) -> Lineup: ...

    @property
    def read(self) -> "Metered[Upload | Stored, ReadResult]": ...

    @property
    def features(self) -> "Metered[Wanted, ReadResult]": ...

    @property
    def answer(self) -> "Metered[Job, Answer]": ...

    @property
    def caption(self) -> "Metered[Job, Caption]": ...

    async def encode(self, job: Job) -> Any: ...

    async def decode(self, card: Card, encoded: Any, on_text: OnText | None) -> Prediction:
        """`on_text` is called on the event loop."""

    def note_refusal(self, queue: str) -> None:
        """A gate has turned away work that these stages would have had."""
