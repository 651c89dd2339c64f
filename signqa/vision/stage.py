"""What the vision stages share: a bundle, resizing, and one graph call per photo."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from signqa.bundle import Bundle, Role
from signqa.errors import BadBundle
from signqa.graph import CORES, Array, Graph, parallel_map
from signqa.lazy import Lazy
from signqa.runtime import AUTO, Runtime
from signqa.validation import first_fault
from signqa.vision.resizing import Resizing

SPEC = "stage.json"
INPUT = "photos"  # RGB bytes: batch, height, width, 3
# Raise this with any change to this package or to the exports that alters the arrays, so that
# stores do not serve old features as new ones.
_REVISION = 1


class StageSpec(BaseModel):
    """The bundle's `SPEC` file: what to do before and after the graph."""

    resizing: Resizing


Spec = TypeVar("Spec", bound=StageSpec)


class ArrayStage(ABC, Generic[Spec]):
    """Photos in, named arrays out. Thread-safe. The graph loads on first use."""

    role: ClassVar[Role]
    _suggested_export: ClassVar[str]
    _spec_type: type[Spec]

    def __init__(self, bundle: Path | None = None, runtime: Runtime = AUTO) -> None:
        if bundle is None:
            raise BadBundle(
                f"no {self.role} model is built in: make one with `signqa export "
                f"{self._suggested_export} -o DIR`, then pass --{self.role} DIR"
            )
        files = Bundle(self.role, bundle)
        try:
            self.spec = self._spec_type.model_validate_json(files.file(SPEC).read_bytes())
        except ValidationError as error:
            raise BadBundle(f"{bundle / SPEC}: {first_fault(error)}") from error
        self.fingerprint = files.fingerprint({"revision": _REVISION})
        self._graph = Lazy(lambda: Graph(files.graph(runtime), runtime))
        # These models are slow, and would hold up the reader in the shared pool.
        self._pool = ThreadPoolExecutor(CORES, self.role)

    def load(self) -> None:
        """Loads the graph now, so that a bad bundle or device is not taken for a bad photo."""
        self._graph()

    def extract(self, images: Sequence[Array]) -> list[dict[str, Array]]:
        """Arrays for each RGB image. They do not depend on the other images."""
        return parallel_map(self._extract, images, self._pool)

    def _extract(self, image: Array) -> dict[str, Array]:
        # One photo a call keeps results exact, and memory the same for a batch of any length.
        [outputs] = self._graph().run([{INPUT: self.spec.resizing.apply(image)}])
        return self._arrays(outputs, image.shape[1], image.shape[0])

    @abstractmethod
    def _arrays(self, outputs: list[Array], width: int, height: int) -> dict[str, Array]:
        """What to keep of the graph's outputs for a photo of this size."""
