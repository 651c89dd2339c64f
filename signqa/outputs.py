"""The files that a command writes: checked before any work is spent, and replaced whole."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from signqa.errors import SignqaError
from signqa.settings import StrPath


def check_output(output: Path, suffixes: Sequence[str], inputs: Iterable[StrPath]) -> None:
    protect(inputs, [output])
    if output.suffix.lower() not in suffixes:
        raise SignqaError(f"cannot write {output}: the name must end in {' or '.join(suffixes)}")
    if not output.parent.is_dir():
        raise SignqaError(f"cannot write {output}: {output.parent} is not a folder")
    if output.is_dir():
        raise SignqaError(f"cannot write {output}: it is a folder")


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """A draft that becomes `output` once it is whole, so a failure leaves the old file."""
    with TemporaryDirectory(prefix=".signqa-", dir=output.parent) as folder:
        yield (draft := Path(folder, output.name))
        if output.exists():
            shutil.copymode(output, draft)
        draft.replace(output)


def protect(inputs: Iterable[StrPath], outputs: Iterable[Path]) -> None:
    """Refuses an output that is one of the inputs, under any name or link."""
    kept = {identity: path for path in inputs if (identity := _identity(path))}
    for output in outputs:
        if (identity := _identity(output)) and identity in kept:
            raise SignqaError(
                f"cannot write {output}: that would overwrite the input {kept[identity]}"
            )


def _identity(path: StrPath) -> tuple[int, int] | None:
    try:
        # `realpath` sees through `new/..`, which `stat` cannot until that folder is made.
        status = Path(os.path.realpath(path)).stat()
    except (OSError, ValueError):  # no such file, so there is nothing to lose
        return None
    return status.st_dev, status.st_ino
