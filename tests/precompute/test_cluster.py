"""The job on a real Ray cluster of two nodes."""

import json
import socket
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from benchmarks.two_nodes import two_nodes
from featurestore.store import FeatureStore
from signqa import Pipeline, images
from signqa.errors import SignqaError
from signqa.vision.encoder import VisionEncoder
from tests.precompute.helpers import names, photo, run, started, stored, wait_for, write


@pytest.fixture(scope="module")
def cluster():
    with two_nodes(cpus=2, gpus=1) as running:
        yield running


def test_tasks_decode_for_actors_that_hold_gpus(cluster, tiny, tmp_path):
    """The GPU is only a number in Ray's books, so the model itself runs on the CPU."""
    corpus = write(tmp_path / "corpus", {f"{n}.png": photo(n) for n in range(10)} | {"x.png": b"?"})
    args = [corpus, "--ray-address", cluster.address, "--features", "vit", "--vision", tiny.vision]
    prelude = """
from signqa.precompute import cluster, dataset
dataset.Models.wants_gpus = True
cluster._MOST_TICKETS = 2  # so that the photos take two datasets
"""
    with started(*args, "--store", "a", cwd=tmp_path, prelude=prelude, **cluster.variables) as job:
        output, errors = job.communicate(timeout=240)
    assert output == "10 read, 0 already stored, 1 failed\n", errors
    run([corpus], tmp_path / "b", tiny)
    model = VisionEncoder(tiny.vision).fingerprint
    with FeatureStore(tmp_path / "a") as on_ray, FeatureStore(tmp_path / "b") as here:
        for key in here.image_ids():
            np.testing.assert_equal(on_ray.get_arrays(key, model), here.get_arrays(key, model))


def test_a_node_is_killed_midway_and_no_photo_is_lost(cli, cluster, sign, tmp_path):
    # Decoders ignore what follows a JPEG's end, so this is the sign under many ids.
    copies = {f"{n}.jpg": sign.read_bytes() + b"%d" % n for n in range(48)}
    corpus, store = write(tmp_path / "corpus", copies), tmp_path / "store"
    write(corpus, {"cut.jpg": sign.read_bytes()[:999], "twin.jpg": (corpus / "0.jpg").read_bytes()})
    args = [corpus, "--store", store, "--ray-address", cluster.address, "--quality", "fast"]
    node = psutil.Process(cluster.raylets[1])
    with started(*args, "--json", cwd=tmp_path, **cluster.variables) as job:
        # Frozen, the actor is sure to hold a batch when it dies, and not to be between two.
        wait_for(lambda: next(filter(_is_reading, node.children()), None), job).suspend()
        time.sleep(2)
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert stored(store) < 48
        output, errors = job.communicate(timeout=240)
    assert output == json.dumps({"read": 48, "cached": 1, "failed": 1}) + "\n", errors
    assert "signqa: corpus/cut.jpg: " in errors
    assert "a Ray worker was lost" in errors
    with Pipeline(store, quality="fast") as pipeline:
        [expected] = pipeline.reader.read([images.decode(sign.read_bytes())])
        assert [pipeline.lookup(name).reading for name in names(store)] == [expected] * 49
    (corpus / "cut.jpg").unlink()
    rerun = cli("precompute", *args, **cluster.variables)
    assert rerun.stdout == "0 read, 49 already stored, 0 failed\n"
    # The only GPU went with the node.
    refused = cli("precompute", sign, *args[3:5], "--device", "cuda", **cluster.variables)
    assert "signqa: the cluster has no GPU" in refused.stderr


def test_a_dead_address_is_refused_at_once(tmp_path, tiny):
    write(tmp_path, {"a.png": photo(0)})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(SignqaError, match=f"cannot join Ray at {address}"):
            run([tmp_path], tmp_path / "store", tiny, ray_address=address)


def _is_reading(process):
    """An actor loads ONNX Runtime only once it holds a batch."""
    with suppress(psutil.Error):
        is_actor = "_Models" in " ".join(process.cmdline())
        return is_actor and any("onnxruntime" in part.path for part in process.memory_maps())
    return False
