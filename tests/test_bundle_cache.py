"""Bundles by URL and by hub name, from a server on loopback."""

import hashlib
import json
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from signqa.bundle import GRAPH, MANIFEST, Bundle, write_bundle
from signqa.bundle_cache import CACHE_VARIABLE
from signqa.errors import BadBundle, BadSetting
from signqa.settings import Settings, bundle_path


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Serves one bundle, at the path where the hub would have hf://org/name@v1/reader."""
    place, asked = "org/name/resolve/v1/reader", []
    folder = tmp_path / "site" / place
    write_bundle(folder, "reader", {GRAPH: b"weights"}, {}, derived={"model.fp16.onnx": b"half"})

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path / "site")

        def end_headers(self):
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{hashlib.sha1(self.path.encode()).hexdigest()}"')
            super().end_headers()

        def log_request(self, *_):
            asked.extend([Path(self.path).name] * (self.command == "GET"))

    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        root = f"http://127.0.0.1:{server.server_port}"
        yield SimpleNamespace(root=root, url=f"{root}/{place}", folder=folder, asked=asked)
        server.shutdown()


def test_a_url_is_fetched_once_on_each_machine_that_opens_it(site, tmp_path, monkeypatch):
    settings = pickle.loads(pickle.dumps(Settings.resolve(reader=f"{site.url}/")))
    assert not site.asked and bundle_path(str(settings.reader)) == settings.reader
    for node in "ab":
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / node))
        with ThreadPoolExecutor(6) as pool:
            bundles = list(pool.map(Bundle, ["reader"] * 6, [settings.reader] * 6))
        [path] = {bundle.file(GRAPH) for bundle in bundles}
        assert path.is_relative_to(tmp_path / node)
        assert bundles[0].fingerprint({}) == Bundle("reader", site.folder).fingerprint({})
    assert sorted(site.asked) == sorted([MANIFEST, GRAPH, "model.fp16.onnx"] * 2)


def test_a_bucket_is_fetched(site, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", site.root)
    for name in "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION":
        monkeypatch.setenv(f"AWS_{name}", "any")
    bundle = Bundle("reader", bundle_path(site.url.replace(site.root, "s3:/")))
    assert bundle.file(GRAPH).read_bytes() == b"weights"


def test_a_hub_name_is_fetched(site, tmp_path):
    code = """
from signqa.bundle import Bundle
from signqa.settings import bundle_path
print(*sorted(x.name for x in Bundle("reader", bundle_path("hf://org/name@v1/reader")).folder.iterdir()))
"""
    # The hub's client reads its variables when it is imported.
    hub = {"HF_ENDPOINT": site.root, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
    listed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | hub, text=True)
    assert listed.split() == [MANIFEST, "model.fp16.onnx", GRAPH]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (GRAPH, b"other", "does not match"),
        (GRAPH, None, "cannot fetch .*404"),
        (MANIFEST, b"<html>", r"http://.*manifest\.json: .*JSON"),
        *(
            (
                MANIFEST,
                json.dumps({"format": 1, "role": "reader", "files": {x: ""}}).encode(),
                "not allowed",
            )
            for x in ("../out", "a/../../out", "/out")
        ),
    ],
)
def test_a_bad_download_leaves_nothing_and_is_tried_again(site, tmp_path, name, content, cause):
    sound = (site.folder / name).read_bytes()
    (site.folder / name).unlink()
    if content:
        (site.folder / name).write_bytes(content)
    with pytest.raises(BadBundle, match=cause):
        Bundle("reader", bundle_path(site.url))
    assert {path.suffix for path in (tmp_path / "cache").iterdir()} <= {".lock"}
    (site.folder / name).write_bytes(sound)
    assert Bundle("reader", bundle_path(site.url)).file(GRAPH).read_bytes() == b"weights"


def test_a_mistyped_folder_is_never_looked_up(site, tmp_path):
    with pytest.raises(BadBundle, match=r"not a bundle: .*/org/name/manifest\.json.*hf://ORG/NAME"):
        Bundle("reader", bundle_path("org/name"))
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    "url",
    ["hf://name", "ftp://127.0.0.1/a", "http://u:secret@127.0.0.1/a", "http://127.0.0.1/a?secret"],
)
def test_a_url_that_cannot_be_a_bundle_is_refused_at_once(url):
    with pytest.raises(BadSetting, match="a bundle is a folder") as caught:
        bundle_path(url)
    assert "secret" not in str(caught.value)
