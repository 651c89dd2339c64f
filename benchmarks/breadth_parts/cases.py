"""For each thing that can grow: the features that it bears on, ready to time at a size."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.breadth_parts import inputs
from benchmarks.breadth_parts.interfaces import Client, Commands, Library
from benchmarks.breadth_parts.lineups import Lineup
from signqa.precompute.job import precompute
from signqa.precompute.stages import Models

_FEW = 4  # photos, where their number is not what grows
_LOOKUPS, _QUICK_LOOKUPS = 100, 2000
_FILES_A_PHOTO = 50  # importing is that much cheaper than reading, and would be all start-up


class Case(NamedTuple):
    feature: str
    interface: str
    items: float
    work: Callable[[], object]


@dataclass
class Bench:
    """The three interfaces share one store. Each case gets photos and questions of its own."""

    lineup: Lineup
    folder: Path
    commands: Commands
    library: Library
    client: Client
    records: int = 0
    deleted: set[str] = field(default_factory=set)

    def warm(self) -> None:
        """Or loading the models would count against the usual size, and hide growth."""
        photos = self._stored([inputs.new_sign()])
        self.library.ask(inputs.pairs(inputs.saved(self.folder, [inputs.new_sign()]), 1))
        if "captioner" in self.lineup.bundles:
            self.library.caption(photos)
            self.client.caption(photos)

    def cases(self, grows: str, size: int) -> Iterator[Case]:
        """Only the server has a split form."""
        every = getattr(self, grows)(size)
        return (case for case in every if case.interface == "http" or not self.lineup.split)

    def photo_megapixels(self, size: int) -> Iterator[Case]:
        signs = [inputs.new_sign(size) for _ in range(_FEW)]
        yield from self._reading(signs, size * _FEW)
        asks = {"command": self.commands.ask, "python": self.library.ask, "http": self.client.chat}
        for interface, ask in asks.items():
            new = inputs.pairs(inputs.saved(self.folder, signs[:2]), 2)
            yield Case("ask, new photo", interface, size * 2, partial(ask, new))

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
        gold = inputs.gold_file(self.folder, inputs.pairs(photos, size))
        yield self._command("evaluate", size, gold)
        yield self._command("answer -o", size, self.folder / "answers.xlsx", gold)

    def photos_per_corpus(self, size: int) -> Iterator[Case]:
        signs = [inputs.new_sign(0.3) for _ in range(size)]
        yield from self._reading(signs, size)
        corpus = inputs.saved(self.folder, signs)
        job = self._command(
            "precompute", size, corpus[0].parent, "--features", self.lineup.features
        )
        yield job
        yield job._replace(feature="rerun")
        other = [inputs.saved(self.folder, signs)[0].parent]
        models = Models.of(self.library.pipeline.settings, self.lineup.features.split(","))
        work = partial(precompute, other, self.commands.store, models)
        yield Case("precompute", "python", size, work)
        yield from self._captioning(corpus, size)
        if not self.lineup.bundles:
            yield self._command("read --crop", size, inputs.saved(self.folder, signs)[0].parent)
            files = inputs.feature_folder(self.folder, size * _FILES_A_PHOTO)
            store = "--store", files.with_suffix(".store")
            yield self._command("store import", size * _FILES_A_PHOTO, files, *store)
            table = "-o", self.folder / "phones.csv"
            yield self._command(
                "answer -q", size * _FILES_A_PHOTO, "Số điện thoại?", *table, *store
            )

    def records_per_store(self, size: int) -> Iterator[Case]:
        pipeline = self.library.pipeline
        inputs.fill(pipeline.store, pipeline.reader.fingerprint, range(self.records, size))
        self.records = size
        yield self._command("search --rebuild", size)
        for face in self._interfaces:
            chosen = range(0, size, size // (2 if face is self.commands else _LOOKUPS))
            queries = {"a phone number": list(map(inputs.phone, chosen))}
            queries["a common word"] = ["phở"] * len(chosen)
            for name, texts in queries.items():
                yield Case(f"search, {name}", face.name, len(texts), partial(face.search, texts))
        names = [inputs.name(number) for number in range(0, size, size // _LOOKUPS)]
        many = list(map(inputs.name, random.sample(range(size), _QUICK_LOOKUPS)))
        many = [name for name in many if name not in self.deleted]
        yield Case("lookup", "python", len(many), lambda: list(map(pipeline.lookup, many)))
        yield Case("lookup", "http", _LOOKUPS, partial(self.client.by_name, "GET", names))
        last, *doomed = (inputs.name(size - 1 - number) for number in range(21))
        self.deleted |= {last, *doomed}
        yield Case("delete", "http", len(doomed), partial(self.client.by_name, "DELETE", doomed))
        yield self._command("ask", 1, names[1], "Quán tên gì?")
        yield self._command("store stats", 1)
        yield self._command("store delete", 1, last)
        yield self._command("store verify", size)
        yield self._command("store export", size, self.folder / "all.parquet", "--features", "ocr")
        copy = self.folder / f"copy-{size}"
        yield self._command("store compact -o", size, copy)
        yield self._command("store merge", size, copy, "--store", self.folder / f"merged-{size}")

    def clients(self, size: int) -> Iterator[Case]:
        pairs = inputs.pairs(self._stored([inputs.new_sign() for _ in range(_FEW)]), 8 * size)
        yield Case("ask", "http", len(pairs), partial(self.client.ask_apart, pairs, size))

    @property
    def _interfaces(self) -> tuple[Commands, Library, Client]:
        return self.commands, self.library, self.client

    def _command(self, name: str, items: float, *args: object) -> Case:
        return Case(name, "command", items, partial(self.commands.run, *name.split(), *args))

    def _reading(self, photos: list[bytes], items: float) -> Iterator[Case]:
        if self.lineup.bundles and "reader" not in self.lineup.bundles:
            return  # the built-in line-up has timed this reader
        for face in self._interfaces:
            own = inputs.saved(self.folder, photos)
            yield Case("read", face.name, items, partial(face.read, own))
        yield self._command("read --draw", items, self.folder / "drawn", own[0].parent)

    def _asking(self, photos: list[Path], questions: int, items: float) -> Iterator[Case]:
        for face in self._interfaces:
            yield Case("ask", face.name, items, partial(face.ask, inputs.pairs(photos, questions)))

    def _captioning(self, photos: list[Path], items: float) -> Iterator[Case]:
        if "captioner" in self.lineup.bundles:
            self.library.caption(photos)  # stores their features
            for face in self._interfaces:
                yield Case("caption", face.name, items, partial(face.caption, photos))

    def _stored(self, photos: list[bytes]) -> list[Path]:
        """With the features that the answerer takes."""
        paths = inputs.saved(self.folder, photos)
        self.client.chat(inputs.pairs(paths, len(paths)))
        return paths
