"""A bundle is written and checked as a draft, so that no bundle is left that failed its check."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from signqa.bundle import MANIFEST


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty folder, whose files move into `folder` unless the block fails."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".signqa-", dir=folder) as scratch:
        yield (draft := Path(scratch))
        # The manifest goes last, and makes the folder a bundle.
        for path in sorted(draft.iterdir(), key=lambda path: path.name == MANIFEST):
            path.replace(folder / path.name)
