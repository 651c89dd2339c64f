"""Sources and a store in a real S3 server."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from featurestore.shards import read_batches
from featurestore.shards.folder import ShardFolder
from signqa import Pipeline
from signqa.errors import SignqaError
from signqa.images import image_id
from tests.precompute.helpers import names, photo, run, stalling_list, started, wait_for, write

FILES = {"Huế/biển #1 100%+?.PNG": photo(0), "a.png": photo(1), "x/y/twin.png": photo(1)}


def test_a_prefix_is_a_folder(s3, tmp_path, tiny, upgraded):
    url = s3({**FILES, "cut.png": photo(2)[:60], "notes.txt": b"x", ".hidden/b.png": photo(3)})
    read, cached, failed = run([f"{url}/"], tmp_path / "store", tiny)
    assert (read, cached, list(failed)) == (2, 1, [f"{url}/cut.png"])
    assert names(tmp_path / "store") == {name: image_id(data) for name, data in FILES.items()}
    assert run([url], tmp_path / "store", tiny) == (0, 3, failed)
    assert run(None, tmp_path / "store", upgraded) == (2, 0, {})


def test_archives_and_lists_in_a_bucket(s3, tmp_path, tiny):
    folder = write(tmp_path / "corpus", FILES)
    packed = [Path(shutil.make_archive(tmp_path / "a", kind, folder)) for kind in ("zip", "gztar")]
    files = {path.name: path.read_bytes() for path in packed}
    url = s3({**files, "b.png": photo(5), "all.txt": b"a.zip\na.tar.gz\nb.png\ngone.png"})
    read, cached, failed = run([f"{url}/all.txt"], tmp_path / "store", tiny)
    assert (read, cached, list(failed)) == (3, 4, [f"{url}/gone.png"])
    assert names(tmp_path / "store").keys() == {*FILES, "b.png"}


def test_a_wrong_bucket_or_key_is_named(s3, cli, sign, tmp_path, tiny):
    url = s3(FILES)
    with pytest.raises(SignqaError, match="no such bucket or key"):
        run([f"{url}/typo"], tmp_path / "store", tiny)
    for args in ([url], [sign, "--store", url]):
        result = cli("precompute", *args, AWS_SECRET_ACCESS_KEY="wrong")
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert re.search(f"{url}: .*(ACCESS_DENIED|SIGNATURE_DOES_NOT_MATCH)", result.stderr)


def test_losing_the_driver_and_its_disk_loses_nothing_published(s3, cli, sign, tmp_path):
    corpus = {"phở.jpg": sign.read_bytes(), **{f"{n}.png": photo(n) for n in range(5)}}
    source, store, disk = s3(corpus), s3({}), tmp_path / "driver"
    disk.mkdir()
    listing, _ = stalling_list(disk, [f"{source}/{name}" for name in corpus])
    with started(listing, "--store", store, cwd=disk, HOME=str(disk), TMPDIR=str(disk)) as job:
        wait_for(lambda: ShardFolder(store, create=True).names, job)
    shutil.rmtree(disk)
    before = list(read_batches(store))
    done = sum(len(batch.records) for batch in before)
    rerun = cli("precompute", source, "--store", store, "--json")
    assert json.loads(rerun.stdout) == {"read": 6 - done, "cached": done, "failed": 0}
    assert list(read_batches(store))[: len(before)] == before
    assert not (tmp_path / "store").exists()
    assert cli("store", "merge", store).returncode == 0
    assert names(tmp_path / "store").keys() == corpus.keys()
    with Pipeline(tmp_path / "store") as merged:
        assert [hit.names for hit in merged.search("pho bo")] == [("phở.jpg",)]


def test_the_job_talks_only_to_the_server_it_was_given(s3, program, tiny, tmp_path):
    trace = [program("strace"), "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,sendto"]
    job = [Path(sys.executable).with_name("signqa"), "precompute", s3(FILES), "--store", s3({})]
    options = ["--features", "vit", "--vision", tiny.vision]
    subprocess.run([*trace, "-s0", "-o", tmp_path / "calls", *job, *options], check=True)
    calls = (tmp_path / "calls").read_text()
    targets = set(re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', calls))
    assert {f"http://{host}:{port}" for port, host in targets} == {os.environ["AWS_ENDPOINT_URL"]}
