"""Where `--draw` saves each photo's drawing."""

from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from featurestore.codec import is_image_id
from signqa import photos
from signqa.errors import SignqaError
from signqa.outputs import check_output, protect

_SUFFIXES = (".png", ".jpg", ".jpeg")


def plan_drawings(sources: Sequence[str], target: Path) -> dict[str, Path]:
    """Each photo's output. `target` is a file for one photo, and otherwise a folder."""
    if any(map(is_image_id, sources)):
        raise SignqaError("cannot draw on a stored id: give the file")
    if len(sources) == 1 and not Path(sources[0]).is_dir() and not target.is_dir():
        check_output(target, _SUFFIXES, sources)
        return {sources[0]: target}
    if not target.is_dir() and (target.exists() or target.suffix.lower() in _SUFFIXES):
        raise SignqaError(f"cannot draw to {target}: for several photos, --draw names a folder")
    plan = {photo: target / name for photo, name in _names(sources).items()}
    protect(plan, plan.values())
    return plan


def _names(sources: Sequence[str]) -> dict[str, str]:
    """A photo keeps its path below its source folder. A name that is taken gets a number."""
    names: dict[str, str] = {}
    taken: set[str] = set()  # in lower case, as some file systems ignore it
    for source in sources:
        for photo in photos.find([source]):
            below = Path(photo).relative_to(source)
            stem = below.parent / Path(photo).stem
            choices = chain([f"{stem}.png"], (f"{stem}-{number}.png" for number in count(2)))
            if photo not in names:
                names[photo] = next(name for name in choices if name.lower() not in taken)
                taken.add(names[photo].lower())
    return names
