"""What the vision stages share: a bundle, resizing, and a thread for each photo."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Generic, Protocol, TypeVar

import numpy as np
from pydantic import BaseModel

from signqa.backends.graph import Array, Graph, parallel_map, photo_pool
from signqa.bundle import Bundle, Role, read_spec
from signqa.errors import BadBundle
from signqa.lazy import Lazy
from signqa.runtime import AUTO, Runtime
from signqa.vision.resizing import Resizing

SPEC = "stage.json"
INPUT = "photos"  # RGB bytes: batch, height, width, 3


class Network(Protocol):
    """Takes one resized photo."""

    def run(self, photo: Array) -> list[Array]: ...

    def warm_up(self, photo: Array) -> None:
        """Lets a GPU meet that shape now."""


class _OneGraph:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def run(self, photo: Array) -> list[Array]:
        return self._graph.run([{INPUT: photo}])[0]

    def warm_up(self, photo: Array) -> None:
        self._graph.warm_up([{INPUT: photo}])


class StageSpec(BaseModel):
    """The bundle's `SPEC` file: what to do before and after the graph."""

    resizing: Resizing

    def files(self) -> dict[str, bytes]:
        # Unused settings are left out, so that adding one changes no fingerprint.
        return {SPEC: self.model_dump_json(indent=2, exclude_none=True).encode()}


Spec = TypeVar("Spec", bound=StageSpec)


class ArrayStage(ABC, Generic[Spec]):
    """Photos in, named arrays out. Thread-safe. The graph loads on first use."""

    role: ClassVar[Role]
    # Raise this with any change to the stage or to its exports that alters the arrays, so that
    # stores do not serve old features as new ones.
    _revision: ClassVar[int]
    _suggested_export: ClassVar[str]
    _spec_type: type[Spec]

    def __init__(self, bundle: Path | None = None, runtime: Runtime = AUTO) -> None:
        if bundle is None:
            raise BadBundle(
                f"no {self.role} model is built in: make one with `signqa export "
                f"{self._suggested_export} -o DIR`, then pass --{self.role} DIR"
            )
        files = Bundle(self.role, bundle)
        self.spec = read_spec(self._spec_type, files.file(SPEC))
        self.fingerprint = files.fingerprint({"revision": self._revision})
        self._network = Lazy(lambda: self._open(files, runtime))
        # These models are slow, and would hold up the reader in the shared pool.
        self._pool = Lazy(lambda: photo_pool(runtime, self.role))

    def warm_up(self) -> None:
        self._network().warm_up(self.spec.resizing.apply(np.zeros((3, 4, 3), np.uint8)))

    def extract(self, images: Sequence[Array]) -> list[dict[str, Array]]:
        """Arrays for each RGB image. They do not depend on the other images."""
        return parallel_map(self._extract, images, self._pool())

    def _extract(self, image: Array) -> dict[str, Array]:
        # One photo a call keeps results exact, and memory the same for a batch of any length.
        outputs = self._network().run(self.spec.resizing.apply(image))
        return self._arrays(outputs, image.shape[1], image.shape[0])

    def _open(self, files: Bundle, runtime: Runtime) -> Network:
        # A ViT's 8-bit features are a tenth off, which is too far to store unasked.
        if runtime.precision == "auto" and not runtime.on_gpu:
            runtime = replace(runtime, precision="fp32")
        return _OneGraph(Graph(files.graph(runtime), runtime))

    @abstractmethod
    def _arrays(self, outputs: list[Array], width: int, height: int) -> dict[str, Array]:
        """What to keep of the graph's outputs for a photo of this size."""
