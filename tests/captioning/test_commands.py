"""From drawn signs to captions from the server, with models that learn a few signs by heart."""

import io
import json
import shutil
from contextlib import ExitStack, chdir
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from export.captioning.bundle import check_captioner
from export.captioning.checkpoint import Trained
from signqa import Pipeline
from signqa.captioning.captioner import Captioner
from signqa.captioning.spec import SPEC, Spec
from signqa.cli.main import app
from signqa.errors import MissingFeatures, NoModel, SignqaError
from signqa.runtime import Runtime
from signqa.text import canonical
from tests.captioning.tiny_phobert import save_phobert
from tests.serving.harness import Server, assert_refused, in_base64
from tests.tiny_vision import tiny_regions

TINY = "--width 32 --heads 2 --graph-layers 1 --decoder-layers 1 --dropout 0 --rate 0.01"
TINY += " --epochs 25 --mixed-precision no --store store"


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Both kinds, as `KIND-run` and `KIND`. PhonoSTFG gets every input, and a server."""
    folder = tmp_path_factory.mktemp("captioning")
    tiny_regions(folder / "regions")
    save_phobert(folder / "phobert", layers=1)
    (folder / "vi.vec").write_text("2 2\nquán 1 0\nhuệ 0.6 0.8\n", "utf-8")
    with ExitStack() as stack:
        stack.enter_context(chdir(folder))
        run("train captioned-signs -o signs --count 3")
        rows = json.loads((folder / "signs/captions.json").read_bytes()).values()
        names = {row["image_id"]: row["name"] for row in rows}
        rows = [{"image_id": n, "caption": f"Đây là tiệm {name}."} for n, name in names.items()]
        (folder / "signs/one.json").write_text(json.dumps(dict(enumerate(rows))))
        inputs = "--encoder phobert --regions regions --edges vt,tv,tt --vectors vi.vec"
        run(f"train phonostfg signs/one.json -o phonostfg-run {TINY} {inputs}")
        # Neither exporting nor serving may need what training was given.
        shutil.rmtree(folder / "phobert")
        (folder / "vi.vec").unlink()
        run("export phonostfg phonostfg-run -o phonostfg")
        # It starts up while the other tests run.
        server = stack.push(Server(folder, "--captioner", "phonostfg", "--regions", "regions"))
        run(f"train hstfg signs/one.json -o hstfg-run {TINY} --validation signs/one.json")
        run("export hstfg hstfg-run -o hstfg")
        yield SimpleNamespace(folder=folder, names=names, server=server)


@pytest.mark.parametrize("kind", ["hstfg", "phonostfg"])
def test_the_name_is_copied_with_its_evidence(made, kind):
    blank = io.BytesIO()
    Image.new("RGB", (64, 64)).save(blank, "PNG")
    photos = [f"signs/{number}.jpg" for number in made.names]
    with Pipeline("store", captioner=kind, regions="regions") as pipeline:
        *found, empty, bad = pipeline.caption_batch([*photos, blank.getvalue(), b"no photo"])
        assert pipeline.caption(photos[0]).caption == found[0].caption
    for caption, name in zip(found, made.names.values(), strict=True):
        assert canonical(caption.caption) == canonical(f"Đây là tiệm {name}.")
        assert caption.caption.startswith("Đây")
        assert canonical(name) in canonical(" ".join(word.text for word in caption.evidence))
        assert 0.5 < caption.confidence <= 1
    assert not empty.evidence
    assert isinstance(bad, SignqaError)


def test_vectors_are_served_for_words_that_training_never_saw(made, sign):
    with Pipeline("store", captioner="phonostfg", regions="regions") as pipeline:
        (photo,) = pipeline.features_stream([sign], pipeline.captioner.needs)
        words, arrays = pipeline.captioner.builder.build(photo.features)
    own = arrays["word_features"][words.texts.index("Huệ"), :2]
    assert own == pytest.approx([0.6, 0.8], abs=1e-3)


def test_the_command_needs_no_torch(made, cli):
    options = "--captioner", made.folder / "phonostfg", "--regions", made.folder / "regions"
    done = cli("caption", made.folder / "signs/0.jpg", *options, PYTHONPROFILEIMPORTTIME="1")
    assert canonical(made.names["0"]) in canonical(done.stdout)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "underthesea_core" in imported
    assert not imported & {"torch", "transformers", "ray"}


def test_scores_of_a_captioner_and_of_its_saved_captions(made):
    own = run("evaluate-captions signs/one.json --captioner hstfg --store store --json")
    scores = json.loads(own.stdout)
    assert (scores["photos"], scores["failed"], scores["BLEU-4"], own.exit_code) == (3, 0, 1, 0)
    lines = run("caption signs --captioner hstfg --store store --json").stdout.splitlines()
    (saved := made.folder / "saved.jsonl").write_text("\n".join(lines), "utf-8")
    command = "evaluate-captions signs/one.json --predictions saved.jsonl --json"
    assert run(command).stdout == own.stdout
    saved.write_text("\n".join(lines[1:]), "utf-8")
    short = run(command)
    assert (json.loads(short.stdout)["ROUGE-L"], short.exit_code) == (0.6667, 1)


def test_stored_regions_need_no_detector_and_each_kind_has_its_own_edges(made):
    run(f"train hstfg signs/one.json -o stored {TINY} --epochs 1 --stored-regions")
    stored, bare, phono = (
        Spec.model_validate_json((made.folder / name / SPEC).read_bytes())
        for name in ("stored", "hstfg", "phonostfg")
    )
    assert (stored.needs, stored.edges) == (phono.needs, ["tt", "tv", "vt"])
    assert (list(bare.needs), bare.edges) == (["words"], ["tt"])
    assert phono.phonology and not bare.phonology


def test_the_export_check_notices_other_weights(made):
    trained, captioner = Trained.load(made.folder / "hstfg-run"), Captioner(made.folder / "hstfg")
    check_captioner(captioner, trained)
    with torch.no_grad():
        trained.model.decoder.pointer_key.weight.neg_()
    with pytest.raises(SignqaError, match="failed its check"):
        check_captioner(captioner, trained)


def test_the_pytorch_back_end_runs_the_graphs(made):
    captioner = Captioner(made.folder / "phonostfg", Runtime("cpu", backend="torch"))
    check_captioner(captioner, Trained.load(made.folder / "phonostfg-run"))


def test_missing_models_are_named(made, sign, tmp_path):
    with Pipeline(tmp_path) as pipeline, pytest.raises(NoModel, match="signqa train hstfg"):
        pipeline.caption(sign)
    with Pipeline(tmp_path, captioner="phonostfg") as pipeline:
        (outcome,) = pipeline.caption_batch([sign])
    assert isinstance(outcome, MissingFeatures)
    assert "--regions" in str(outcome)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train hstfg signs/one.json -o new --edges vt", "need --regions"),
        ("train hstfg signs/one.json -o new --edges xy", "'vt', 'tv' or 'tt'"),
        ("train hstfg signs/one.json -o new --width 30", "no multiple of 8"),
        ("train hstfg signs/one.json -o signs", "not empty"),
        ("train hstfg signs/one.json -o new --store store --images regions", "no such photo"),
        ("train phonostfg signs/one.json -o new --store store --encoder ./none", "not a folder"),
        (f"train hstfg signs/captions.json -o hstfg-run {TINY}", "same settings"),
        ("export hstfg phonostfg-run -o new", "signqa export phonostfg"),
        ("export hstfg signs -o new", "no finished run"),
    ],
)
def test_mistakes_get_one_line(made, command, cause):
    with pytest.raises(SignqaError, match=cause):
        run(command)
    assert not (made.folder / "new").exists()


def test_the_server(made):
    data = (made.folder / "signs/1.jpg").read_bytes() + b"a new upload"
    post = partial(made.server.__enter__().http.post, "/v1/caption")
    first = post(json={"image": in_base64(data)}).json()
    assert canonical(first["caption"]) == canonical(f"Đây là tiệm {made.names['1']}.")
    assert not first["cached"]
    assert post(json={"image_id": first["image_id"]}).json() == first | {"cached": True}
    assert_refused(post(json={"image_id": "0" * 64}), 404, "unknown_image")
