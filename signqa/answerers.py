"""What every answerer and captioner offers, and which class runs which bundle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

from signqa.answering.prediction import Prediction
from signqa.batching import attempt, run_isolated, unwrap
from signqa.bundle import Bundle
from signqa.errors import NoModel, SignqaError
from signqa.features import Features, Needs, Query
from signqa.runtime import Runtime
from signqa.settings import Settings

OnText = Callable[[str], None]
NO_CAPTIONER = (
    "no captioning model is built in: make one with `signqa train hstfg` "
    "(or `phonostfg`) and `signqa export`, then pass --captioner DIR"
)


class BatchAnswerer(Protocol):
    """Answers a batch in one pass. Thread-safe."""

    fingerprint: str
    needs: Needs

    def answer(self, queries: Sequence[Query]) -> list[Prediction]: ...


class DeferredAnswerer(ABC):
    """Encodes a batch in one pass, then finishes each answer in its own time. Thread-safe."""

    fingerprint: str
    needs: Needs

    @abstractmethod
    def encode(self, queries: Sequence[Query]) -> list[Any]:
        """A value for each, which can be pickled and submitted in another process."""

    @abstractmethod
    def submit(self, encoded: Any, on_text: OnText | None = None) -> Future[Prediction]:
        """Returns at once. Cancelling the future stops the work; it fails with a `SignqaError`.

        `on_text` is called from any thread, with pieces that join to a prefix of the answer.
        """


class Captioner(Protocol):
    """A prediction's `answer` is the caption. Thread-safe."""

    fingerprint: str
    needs: Needs

    def caption(self, photos: Sequence[Features]) -> list[Prediction]: ...


AnyAnswerer = BatchAnswerer | DeferredAnswerer


def predict(answerer: AnyAnswerer, queries: Sequence[Query]) -> list[Prediction | SignqaError]:
    """Waits for every answer."""
    if not isinstance(answerer, DeferredAnswerer):
        return run_isolated(answerer.answer, queries)
    encoded = run_isolated(answerer.encode, queries)
    futures = [item if isinstance(item, SignqaError) else answerer.submit(item) for item in encoded]
    try:
        return [attempt(lambda future: unwrap(future).result(), future) for future in futures]
    finally:  # after Ctrl-C, nothing should go on
        for future in futures:
            if isinstance(future, Future):
                future.cancel()


def open_answerer(settings: Settings) -> AnyAnswerer:
    """Imports only the kind that is asked for."""
    path, runtime = settings.answerer, settings.runtime
    if path and path.suffix == ".toml":
        return _open("signqa.agents.answerer:open_remote", path, settings)
    kinds: dict[str | None, tuple[Any, ...]] = {
        None: ("signqa.answering.answerer:Answerer", path, runtime),
        "t5": ("signqa.generating.answerer:GenerativeAnswerer", path, runtime, settings.beams),
        "mft": ("signqa.fusing.answerer:FusingAnswerer", path, runtime),
    }
    return _open(*Bundle("answerer", path).by_kind(kinds))


def _open(name: str, *arguments: object) -> AnyAnswerer:
    make: Callable[..., AnyAnswerer] = resolve_name(name)
    return make(*arguments)


def open_captioner(path: Path | None, runtime: Runtime) -> Captioner:
    if path is None:
        raise NoModel(NO_CAPTIONER)
    captioner: Captioner = resolve_name("signqa.captioning.captioner:Captioner")(path, runtime)
    return captioner
