"""For each thing that can grow: the features that it bears on, ready to time at a size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from benchmarks.breadth_parts import inputs
from benchmarks.breadth_parts.interfaces import Client, Commands, Library, Pairs
from signqa.precompute.job import precompute

_FEW = 4  # photos, where their number is not what grows
_LOOKUPS = 100


class Case(NamedTuple):
    feature: str
    interface: str
    items: float
    work: Callable[[], object]


@dataclass
class Bench:
    """The three interfaces share one store. Each case gets photos and questions of its own."""

    folder: Path
    commands: Commands
    library: Library
    client: Client
    records: int = 0

    def photo_megapixels(self, size: int) -> Iterator[Case]:
        yield from self._reading([inputs.new_sign(size) for _ in range(_FEW)], size * _FEW)

    def lines_per_photo(self, size: int) -> Iterator[Case]:
        menus = [inputs.new_menu(size) for _ in range(_FEW)]
        yield from self._reading(menus, size * _FEW)
        photos = self._stored(menus)
        yield from self._asking(photos, 16, size * 16)
        yield from self._captioning(photos, size * _FEW)

    def questions_per_photo(self, size: int) -> Iterator[Case]:
        yield from self._asking(self._stored([inputs.new_sign()]), size, size)

    def questions_per_file(self, size: int) -> Iterator[Case]:
        photos = self._stored([inputs.new_sign() for _ in range(_FEW)])
        yield from self._asking(photos, size, size)
        gold = inputs.gold_file(self.folder, _pairs(photos, size))
        yield self._command("evaluate", size, gold)
        yield self._command("answer -o", size, self.folder / "answers.xlsx", gold)

    def photos_per_corpus(self, size: int) -> Iterator[Case]:
        signs = [inputs.new_sign(0.3) for _ in range(size)]
        yield from self._reading(signs, size)
        corpus = inputs.saved(self.folder, signs)
        yield self._command("precompute", size, corpus[0].parent)
        yield self._command("precompute", size, corpus[0].parent)._replace(feature="rerun")
        other = [inputs.saved(self.folder, signs)[0].parent]
        yield Case("precompute", "python", size, partial(precompute, other, self.commands.store))
        yield from self._captioning(corpus, size)

    def records_per_store(self, size: int) -> Iterator[Case]:
        pipeline = self.library.pipeline
        inputs.fill(pipeline.store, pipeline.reader.fingerprint, range(self.records, size))
        self.records = size
        yield self._command("search --rebuild", size)
        for face in self._interfaces:
            chosen = range(0, size, size // (2 if face is self.commands else _LOOKUPS))
            phones = list(map(inputs.phone, chosen))
            yield Case("search, per query", face.name, len(phones), partial(face.search, phones))
            yield Case("search, per match", face.name, size, partial(face.search, ["phở"]))
        names = [inputs.name(number) for number in range(0, size, size // _LOOKUPS)]
        get = self.client.http.get
        yield Case("lookup", "python", _LOOKUPS, lambda: list(map(pipeline.lookup, names)))
        yield Case(
            "lookup",
            "http",
            _LOOKUPS,
            lambda: [get(f"/v1/images/{name}").raise_for_status() for name in names],
        )
        yield self._command("ask", 1, names[1], "Quán tên gì?")
        yield self._command("store stats", 1)
        yield self._command("store delete", 1, inputs.name(size - 1))
        yield self._command("store verify", size)
        yield self._command("store export", size, self.folder / "all.parquet", "--features", "ocr")
        copy = self.folder / f"copy-{size}"
        yield self._command("store compact -o", size, copy)
        yield self._command("store merge", size, copy, "--store", self.folder / f"merged-{size}")

    def clients(self, size: int) -> Iterator[Case]:
        pairs = _pairs(self._stored([inputs.new_sign() for _ in range(_FEW)]), 4 * size)
        yield Case("ask", "http", len(pairs), partial(self.client.ask_apart, pairs, size))

    @property
    def _interfaces(self) -> tuple[Commands, Library, Client]:
        return self.commands, self.library, self.client

    def _command(self, name: str, items: float, *args: object) -> Case:
        return Case(name, "command", items, partial(self.commands.run, *name.split(), *args))

    def _reading(self, photos: list[bytes], items: float) -> Iterator[Case]:
        for face in self._interfaces:
            own = inputs.saved(self.folder, photos)
            yield Case("read", face.name, items, partial(face.read, own))

    def _asking(self, photos: list[Path], questions: int, items: float) -> Iterator[Case]:
        for face in self._interfaces:
            yield Case("ask", face.name, items, partial(face.ask, _pairs(photos, questions)))

    def _captioning(self, photos: list[Path], items: float) -> Iterator[Case]:
        pipeline = self.library.pipeline
        if pipeline.settings.captioner:
            list(pipeline.features_stream(photos, pipeline.captioner.needs))
            for face in self._interfaces:
                yield Case("caption", face.name, items, partial(face.caption, photos))

    def _stored(self, photos: list[bytes]) -> list[Path]:
        paths, pipeline = inputs.saved(self.folder, photos), self.library.pipeline
        list(pipeline.features_stream(paths, pipeline.answerer.needs))
        return paths


def _pairs(photos: list[Path], questions: int) -> Pairs:
    return list(zip(cycle(photos), inputs.new_questions(questions)))
