"""Trains a small fusing transformer on drawn scenes, and scores it through the server.

The question-only model gives each question's commonest answer in training. The ceiling takes the
commonest among the unseen scenes themselves, which no model without the photo can beat.
"""

import argparse
import base64
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import SIGNQA, report
from signqa.scoring.answers import grade
from signqa.scoring.summary import percent
from tests.serving.harness import Server
from training.fusing.scenes import TYPES, write_scenes
from training.labelled import LabelledPhoto, load_labelled

VIT = "google/vit-base-patch16-224"
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SIDE, DEPTH = 112, 3
SCENES = {"train": range(1600), "tune": range(10_000, 10_100), "test": range(20_000, 20_300)}
STEPS = {
    "vision": "export vit small-vit --layers 0,2,3 -o vision",
    "run/model.safetensors": (
        "train mft train.csv --images images --validation tune.csv --store store --vision vision "
        f"--encoder {ENCODER} --pairs 0:0,2:1,3:1 --width 96 --heads 4 "
        "--rate 1e-3 --epochs 5 -o run"
    ),
    "mft": "export mft run -o mft",
}


def save_small_vit(folder: Path) -> None:
    """The published ViT's first layers, with its positions interpolated to fewer pixels."""
    import torch
    from transformers import ViTImageProcessorPil, ViTModel
    from transformers.utils import logging

    logging.set_verbosity_error()  # it would list the layers left out
    model = ViTModel.from_pretrained(VIT, num_hidden_layers=DEPTH, add_pooling_layer=False)
    tokens = torch.zeros(1, 1 + (SIDE // model.config.patch_size) ** 2, model.config.hidden_size)
    positions = model.embeddings.interpolate_pos_encoding(tokens, SIDE, SIDE)
    model.embeddings.position_embeddings = torch.nn.Parameter(positions.contiguous())
    model.config.image_size = SIDE
    ViTImageProcessorPil(size={"height": SIDE, "width": SIDE}).save_pretrained(folder)
    model.save_pretrained(folder)


def build(folder: Path) -> None:
    """Skips the steps that an earlier run finished."""
    for name, numbers in SCENES.items():
        if not (folder / f"{name}.csv").exists():
            write_scenes(folder / f"{name}.csv", folder / "images", numbers)
    if not (folder / "small-vit" / "model.safetensors").exists():
        save_small_vit(folder / "small-vit")
    for made, command in STEPS.items():
        if not (folder / made).exists():
            print("signqa", command, file=sys.stderr)
            subprocess.run([SIGNQA, *command.split()], cwd=folder, stdout=sys.stderr, check=True)


def commonest_answers(photos: list[LabelledPhoto]) -> Callable[[str], str | None]:
    seen = defaultdict(Counter)
    for qa in (qa for photo in photos for qa in photo.qa):
        seen[qa.question][qa.answers[0]] += 1
    return lambda question: max(seen[question], key=seen[question].get, default=None)


def served_answers(folder: Path, photos: list[LabelledPhoto]) -> list[str | None]:
    """On an empty store, so each scene goes the whole way from its file."""
    answers, models = [], ("--vision", folder / "vision", "--answerer", folder / "mft")
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch), *models) as server:
        for photo in photos:
            image = base64.b64encode(photo.image.read_bytes()).decode()
            replies = (server.ask(qa.question, image=image) for qa in photo.qa)
            answers += [reply.raise_for_status().json()["answer"] for reply in replies]
    return answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the scenes and models; resumes")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (parser.parse_args().folder or Path(scratch)).absolute()
        build(folder)
        train, test = (
            load_labelled(folder / f"{name}.csv", folder / "images") for name in ("train", "test")
        )
        asked = [qa for photo in test for qa in photo.qa]
        questions = [qa.question for qa in asked]
        models = {
            "fusing transformer": served_answers(folder, test),
            "question only": map(commonest_answers(train), questions),
            "question-only ceiling": map(commonest_answers(test), questions),
        }
    rows = []
    for name, answers in models.items():
        exact = defaultdict(list)
        for qa, answer in zip(asked, answers, strict=True):
            for group in "all", TYPES[int(qa.type)]:
                exact[group].append(grade(answer, qa.answers).exact)
        rows.append({"model": name} | {group: percent(own) for group, own in exact.items()})
    report(rows, scenes=len(test), questions=len(asked))


if __name__ == "__main__":
    main()
