"""Saves trained models as bundles, and loads bundles back into PyTorch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from export.derived import derived_graphs
from export.draft import drafting
from export.onnx_file import check_parity, read_weights, store_halved, to_onnx
from export.quantise import dequantised, quantised
from export.recogniser import Recogniser
from export.span_model import SpanModel
from signqa.answering.calibration import CALIBRATION, Calibration
from signqa.answering.inputs import FEATURES, PIECES, RELATIONS, TOKENIZER, InputBuilder, Window
from signqa.backends.graph import Array
from signqa.bundle import GRAPH, Bundle, Recipe, write_bundle
from signqa.language.syllables import SYLLABLES, SyllableCounts
from signqa.reading.crops import HEIGHT

Model = TypeVar("Model", bound=nn.Module)
_TRIALS = 16  # items on which an fp16 graph is checked


def save_reader(
    model: Recogniser,
    syllables: SyllableCounts,
    folder: Path,
    recipe: Recipe,
    crops: Sequence[Array],
) -> None:
    """`crops` are used to check the graph against the model."""
    proto = to_onnx(model, {"crops": torch.zeros(2, HEIGHT, 64, 3, dtype=torch.uint8)}, 2)
    store_halved(proto)
    files = {GRAPH: proto.SerializeToString(), SYLLABLES: syllables.model_dump_json().encode()}
    items = [{"crops": crop} for crop in crops]
    derived = derived_graphs(files[GRAPH], items[:_TRIALS], 0.02)
    with drafting(folder) as draft:
        write_bundle(draft, "reader", files, recipe, derived=derived)
        check_parity(draft / GRAPH, model, items, 0.25)


def load_reader(folder: Path | None = None) -> Recogniser:
    return _filled(Recogniser(), read_weights(Bundle("reader", folder).file(GRAPH)))


def save_answerer(
    model: SpanModel, inputs: InputBuilder, folder: Path, recipe: Recipe, windows: Sequence[Window]
) -> None:
    """Leaves the bundle uncalibrated. `windows` are used to check the graph against the model."""
    traced = {
        "pieces": torch.ones(2, 9, PIECES).long(),
        "features": torch.ones(2, 9, FEATURES),
        "relations": torch.ones(2, RELATIONS, 9, 9).byte(),
    }
    files = {
        GRAPH: to_onnx(quantised(model), traced, 1, relations=(2, 3)).SerializeToString(),
        TOKENIZER: inputs.tokenizer.to_str().encode(),
        SYLLABLES: inputs.syllables().counts.model_dump_json().encode(),
        CALIBRATION: b"{}",
    }
    items = [window.feed for window in windows]
    derived = derived_graphs(files[GRAPH], items[:_TRIALS], 0.05)
    with drafting(folder) as draft:
        write_bundle(draft, "answerer", files, recipe, derived=derived)
        # Rounding moves a doubtful answer's chance by a few points; a wrong graph, by most of it.
        check_parity(draft / GRAPH, model, items, 0.15)


def save_calibration(calibration: Calibration, folder: Path) -> None:
    bundle = Bundle("answerer", folder)
    files, derived = (
        {name: bundle.file(name).read_bytes() for name in names or ()}
        for names in (bundle.manifest.files, bundle.manifest.derived)
    )
    files[CALIBRATION] = calibration.model_dump_json().encode()
    write_bundle(folder, "answerer", files, bundle.manifest.recipe, derived=derived)


def load_answerer(folder: Path | None = None) -> tuple[SpanModel, InputBuilder]:
    bundle = Bundle("answerer", folder)
    weights = dequantised(read_weights(bundle.file(GRAPH)))
    layers = sum(name.endswith(".attend.weight") for name in weights)
    model = _filled(SpanModel(len(weights["pieces.weight"]), layers), weights)
    return model, InputBuilder.load(bundle)


def _filled(model: Model, weights: Mapping[str, Tensor]) -> Model:
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return model.eval()
