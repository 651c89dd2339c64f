"""The reader for bundles that `signqa export swintextspotter` writes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from featurestore.codec import Arrays
from featurestore.records import Reading
from featurestore.words import Words
from signqa.backends.graph import CORES, Array, open_session
from signqa.bundle import Bundle, read_spec
from signqa.lazy import Lazy
from signqa.runtime import AUTO, Runtime
from signqa.spotting.finding import Networks, find_words
from signqa.spotting.lines import in_lines
from signqa.spotting.spec import GRAPHS, SPEC, SpotterSpec

# Raise this with any change to this package or to the export that alters what is read, so that
# stores do not serve old readings as new ones.
_REVISION = 1
# A photo takes seconds and a gigabyte, so cores share one photo before they take on another.
_MAX_THREADS = 8


class Spotter:
    """A `TextReader`. With `crop`, all the words of an image form one line."""

    keeps_words = True

    def __init__(self, bundle: Path, runtime: Runtime = AUTO, crop: bool = False) -> None:
        files = Bundle("reader", bundle)
        self.spec = read_spec(SpotterSpec, files.file(SPEC))
        self.fingerprint = files.fingerprint({"revision": _REVISION, "crop": crop})
        self.words_fingerprint = files.fingerprint({"words": self.fingerprint})
        self._crop = crop
        if runtime.backend == "onnx":  # on a GPU it would use TF32, too coarse for Winograd's sums
            runtime = replace(runtime, precision="fp32")
        photos = -(-CORES // _MAX_THREADS)
        self._pool = ThreadPoolExecutor(photos, "spotter")
        self._networks: Lazy[Networks] = Lazy(
            lambda: {
                name: open_session(files.graph(runtime, name), runtime, CORES // photos).run
                for name in GRAPHS
            }
        )

    def warm_up(self) -> None:
        """Only loads the graphs: photos keep their shapes, so no size is the usual one."""
        self._networks()

    def read(self, images: Sequence[Array]) -> list[Reading]:
        return [reading for reading, _ in self.spot(images)]

    def read_words(self, images: Sequence[Array]) -> list[tuple[Reading, Arrays]]:
        return [(reading, words.to_arrays()) for reading, words in self.spot(images)]

    def spot(self, images: Sequence[Array]) -> list[tuple[Reading, Words]]:
        """Each RGB image's lines, and its words in their order."""
        # Even a lone photo waits for the pool, which bounds the memory however many threads call.
        return list(self._pool.map(self._spot, images))

    def _spot(self, image: Array) -> tuple[Reading, Words]:
        return in_lines(find_words(self._networks(), self.spec, image), image, self._crop)
