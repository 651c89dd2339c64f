"""Bundles on the hub or at a URL. Each machine fetches one once, into its cache."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from signqa.errors import BadBundle, BadSetting, reason

CACHE_VARIABLE = "SIGNQA_BUNDLE_CACHE"
# A `Path` keeps one slash of a URL's two.
_REMOTE = re.compile(r"([a-z][a-z0-9+]+):/+(.*?)/*", re.DOTALL)
_FORMS = {
    "hf": r"(?P<repo>[\w.-]+/[\w.-]+)(@(?P<revision>[\w.-]+))?(/(?P<folder>[\w./-]+))?",
    "s3": r"[\w.-]+(/.+)?",
    **dict.fromkeys(("http", "https"), r"[^@/?#\s]+(/[^?#]+)?"),
}
_TIMEOUT = 30  # seconds of silence


def remote(reference: str | os.PathLike[str]) -> str | None:
    """The URL, if the reference is one. Raises `BadSetting` for one that cannot be fetched."""
    if not (match := _REMOTE.fullmatch(os.fspath(reference))):
        return None
    url = f"{match[1]}://{match[2]}"
    if match[1] not in _FORMS or not re.fullmatch(_FORMS[match[1]], match[2]):
        shown = re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)  # either may hold a secret
        raise BadSetting(
            "a bundle is a folder, hf://ORG/NAME[@REVISION][/FOLDER], or an s3:// or https:// "
            f"folder without credentials or a query, not {shown}"
        )
    return url


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    usual = user_cache_path("signqa", appauthor=False) / "bundles"
    return Path(os.environ.get(CACHE_VARIABLE) or usual).expanduser().absolute()


def cached(url: str, fill: Callable[[str, Path], None]) -> Path:
    """The URL's folder, which appears whole or not at all. Others wait while one fills it."""
    from filelock import FileLock

    label = re.sub(r"[^a-zA-Z0-9]+", "-", url)[-60:].strip("-")
    folder = cache_folder() / f"{label}-{hashlib.sha256(os.fsencode(url)).hexdigest()[:16]}"
    if folder.is_dir():
        return folder
    partial = folder.with_suffix(".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)  # left by a killed process
                partial.mkdir()
                try:
                    fill(url, partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise BadBundle(f"cannot keep {url} in {folder.parent}: {error.strerror}") from error
    return folder


def download(url: str, name: str, folder: Path) -> None:
    """Fetches one of a bundle's files into the folder."""
    # The name comes from a manifest that someone else wrote.
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", name):
        raise BadBundle(f"{url} lists a file named {name!r}, which is not allowed")
    target = folder / name
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        if url.startswith("hf:"):
            _from_hub(url.removeprefix("hf://"), name, target)
        else:
            _from_url(url, name, target)
    except Exception as error:  # the hub's client, S3 and HTTP each fail in their own ways
        raise BadBundle(f"cannot fetch {url}/{name}: {reason(error)}") from error


def _from_hub(place: str, name: str, target: Path) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    parts = re.fullmatch(_FORMS["hf"], place)
    assert parts is not None
    scratch = target.parent / ".hub"
    repo, folder, revision = parts.group("repo", "folder", "revision")
    fetched = hf_hub_download(repo, name, subfolder=folder, revision=revision, local_dir=scratch)
    Path(fetched).rename(target)
    shutil.rmtree(scratch)


def _from_url(url: str, name: str, target: Path) -> None:
    from urllib.request import urlopen

    from featurestore.shards.urls import locate

    if url.startswith("s3:"):
        system, path = locate(f"{url}/{name}")
        source = system.open_input_stream(path, compression=None)
    else:
        source = urlopen(quote(f"{url}/{name}", safe=":/%[]@+=,"), timeout=_TIMEOUT)
    with source, target.open("wb") as file:
        shutil.copyfileobj(source, file, 1 << 23)
