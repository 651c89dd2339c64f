"""A bundle: a folder with one model's files and a manifest that lists their hashes."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from signqa.bundle_cache import cached, download, remote
from signqa.errors import BadBundle
from signqa.runtime import Runtime
from signqa.validation import first_fault

Role = Literal["reader", "answerer", "vision", "regions", "captioner"]
Recipe = dict[str, int | str]
Choice = TypeVar("Choice")
Spec = TypeVar("Spec", bound=BaseModel)
BUILT_IN = Path(__file__).with_name("bundles")
MANIFEST = "manifest.json"
GRAPH = "model.onnx"
# For each precision, the graphs to look for. bf16 runs the fp16 graph in another type.
_SUFFIXES: dict[str, tuple[str, ...]] = {
    "int8": (".int8", ""),
    "fp32": (".fp32", ""),
    **dict.fromkeys(("fp16", "bf16"), (".fp16", ".fp32", "")),
}


class Manifest(BaseModel):
    format: Literal[1]
    role: Role
    kind: str | None = None  # which class runs it, if not the role's usual one
    files: dict[str, str]  # name: SHA-256
    # Other precisions of `GRAPH` that read their weights from it, and so add no fingerprint.
    derived: dict[str, str] | None = None
    needs: dict[str, str | None] | None = None  # see `signqa.features.Needs`
    recipe: Recipe = {}
    source: str | None = None  # a hash of the checkpoint that the graphs were exported from

    @property
    def hashes(self) -> dict[str, str]:
        return (self.derived or {}) | self.files


class Bundle:
    """No folder means the role's built-in bundle, and a URL is fetched. Raises `BadBundle`."""

    def __init__(self, role: Role, folder: Path | None = None) -> None:
        url = remote(folder) if folder else None
        self.folder = cached(url, _fetch) if url else folder or BUILT_IN / role
        self.manifest = read_spec(Manifest, self.folder / MANIFEST)
        if self.manifest.role != role:
            raise BadBundle(f"{url or self.folder} has the role {self.manifest.role}, not {role}")

    def by_kind(self, choices: Mapping[str | None, Choice]) -> Choice:
        """The choice for its kind. None is the role's usual kind."""
        if (kind := self.manifest.kind) not in choices:
            raise BadBundle(
                f"{self.folder} is of the kind {kind!r}, which this version does not know"
            )
        return choices[kind]

    def file(self, name: str) -> Path:
        """Checked against the manifest, so that a fingerprint stands for what really runs."""
        path = self.folder / name
        if file_hash(path) != self.manifest.hashes.get(name):
            raise BadBundle(f"{path} is damaged or changed: it does not match {MANIFEST}")
        if name in (self.manifest.derived or ()):
            self.file(GRAPH)
        return path

    def graph(self, runtime: Runtime, stem: str = "model") -> Path:
        """`STEM.PRECISION.onnx` if the bundle has it, else `STEM.onnx`, else any for `auto`."""
        suffixes = _SUFFIXES[runtime.chosen_precision]
        if runtime.precision == "auto":
            suffixes += ".fp32", ".fp16", ".int8"
        for suffix in suffixes:
            if (name := f"{stem}{suffix}.onnx") in self.manifest.hashes:
                return self.file(name)
        raise BadBundle(f"{self.folder} has no {stem} graph for the precision {runtime.precision}")

    def fingerprint(self, settings: Mapping[str, object]) -> str:
        """Changes with the model's files and with the `settings` that it runs under.

        A source stands for the graphs, so exporting it again does not orphan stored features.
        """
        files = self.manifest.files
        if self.manifest.source:
            files = {name: digest for name, digest in files.items() if not name.endswith(".onnx")}
            files[GRAPH] = self.manifest.source
        described = json.dumps([files, settings], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()


def read_spec(kind: type[Spec], path: Path, shown: str | None = None) -> Spec:
    """One of a bundle's JSON files. An error calls it `shown`, or else by its path."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except OSError as error:
        hint = "" if path.parent.exists() else " (write a hub repository as hf://ORG/NAME)"
        raise BadBundle(f"not a bundle: cannot read {path}: {error.strerror}{hint}") from error
    except ValidationError as error:
        raise BadBundle(f"{shown or path}: {first_fault(error)}") from error


def _fetch(url: str, folder: Path) -> None:
    download(url, MANIFEST, folder)
    for name, digest in read_spec(Manifest, folder / MANIFEST, f"{url}/{MANIFEST}").hashes.items():
        download(url, name, folder)
        if file_hash(folder / name) != digest:
            raise BadBundle(f"{url}/{name} is damaged or changed: it does not match {MANIFEST}")


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadBundle(f"cannot read {path}: {error.strerror}") from error


def write_bundle(
    folder: Path,
    role: Role,
    files: Mapping[str, bytes],
    recipe: Recipe,
    source: str | None = None,
    *,
    kind: str | None = None,
    needs: Mapping[str, str | None] | None = None,
    derived: Mapping[str, bytes] | None = None,
) -> None:
    def write(contents: Mapping[str, bytes]) -> dict[str, str]:
        for name, content in contents.items():
            (folder / name).write_bytes(content)
        return {name: file_hash(folder / name) for name in contents}

    folder.mkdir(parents=True, exist_ok=True)
    manifest = Manifest(
        format=1,
        role=role,
        kind=kind,
        files=write(files),
        derived=write(derived) if derived else None,
        needs=dict(needs) if needs else None,
        recipe=recipe,
        source=source,
    )
    text = manifest.model_dump_json(indent=2, exclude_none=True)
    (folder / MANIFEST).write_text(text + "\n", "utf-8")
