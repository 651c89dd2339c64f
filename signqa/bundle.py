"""A bundle: a folder with one model's files and a manifest that lists their hashes."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from signqa.errors import BadBundle
from signqa.runtime import Runtime
from signqa.validation import first_fault

Role = Literal["reader", "answerer", "vision", "regions", "captioner"]
Recipe = dict[str, int | str]
BUILT_IN = Path(__file__).with_name("bundles")
MANIFEST = "manifest.json"
GRAPH = "model.onnx"


class Manifest(BaseModel):
    format: Literal[1]
    role: Role
    kind: str | None = None  # which class runs it, if not the role's usual one
    files: dict[str, str]  # name: SHA-256
    needs: dict[str, str | None] | None = None  # see `signqa.features.Needs`
    recipe: Recipe = {}
    source: str | None = None  # a hash of the checkpoint that the graphs were exported from


class Bundle:
    """No folder means the built-in bundle for the role. Raises `BadBundle`."""

    def __init__(self, role: Role, folder: Path | None = None) -> None:
        self.folder = folder or BUILT_IN / role
        path = self.folder / MANIFEST
        try:
            self.manifest = Manifest.model_validate_json(path.read_bytes())
        except OSError as error:
            raise BadBundle(f"not a bundle: cannot read {path}: {error.strerror}") from error
        except ValidationError as error:
            raise BadBundle(f"{path}: {first_fault(error)}") from error
        if self.manifest.role != role:
            raise BadBundle(f"{self.folder} has the role {self.manifest.role}, not {role}")

    def file(self, name: str) -> Path:
        """Checked against the manifest, so that a fingerprint stands for what really runs."""
        path = self.folder / name
        if file_hash(path) != self.manifest.files.get(name):
            raise BadBundle(f"{path} is damaged or changed: it does not match {MANIFEST}")
        return path

    def graph(self, runtime: Runtime, stem: str = "model") -> Path:
        """`STEM.PRECISION.onnx` if the bundle has it, else `STEM.onnx`."""
        usual = "fp16" if runtime.on_gpu else "int8"
        name = f"{stem}.{usual if runtime.precision == 'auto' else runtime.precision}.onnx"
        return self.file(name if name in self.manifest.files else f"{stem}.onnx")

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
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    hashes = {name: file_hash(folder / name) for name in files}
    manifest = Manifest(
        format=1,
        role=role,
        kind=kind,
        files=hashes,
        needs=dict(needs) if needs else None,
        recipe=recipe,
        source=source,
    )
    text = manifest.model_dump_json(indent=2, exclude_none=True)
    (folder / MANIFEST).write_text(text + "\n", "utf-8")
