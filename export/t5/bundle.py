"""Writes a T5 answerer as a bundle, once its graphs have passed the check."""

from collections.abc import Collection
from pathlib import Path

import torch

from export.checkpoint_file import weights_digest
from export.draft import drafting
from export.parity import checking
from export.t5.check import Check
from export.t5.checkpoint import Trained
from export.t5.decoder import decoder_graph
from export.t5.encoder import encoder_graph
from export.t5.front import trace_front
from export.t5.linears import PRECISIONS, listening
from export.t5.nodes import Nodes
from export.t5.samples import CALIBRATED, TRACED, run_in_pytorch, samples
from export.vit import save_vit
from featurestore.records import VIT
from signqa.bundle import write_bundle
from signqa.errors import SignqaError
from signqa.generating.inputs import stack
from signqa.vision.encoder import VisionEncoder

VISION = "vision"  # the folder, within the bundle's, of a checkpoint's own ViT
_MAX_WEIGHTS = 520_000_000  # in one graph: an ONNX file holds 2 GiB
# What changes a T5's answers, and does not show in its weights.
_SETTINGS = "scale_decoder_outputs", "dense_act_fn", "relative_attention_max_distance"


def save_answerer(
    trained: Trained, folder: Path, precisions: Collection[str] = tuple(PRECISIONS)
) -> None:
    """The fp32 graphs are always written. A failure leaves nothing in `folder`."""
    model, name = trained.model.eval(), trained.recipe.get("model", trained.inputs.spec.kind)
    total, decoding = (sum(x.numel() for x in y.parameters()) for y in (model, model.t5.decoder))
    if max(total - decoding, decoding) + model.t5.lm_head.weight.numel() > _MAX_WEIGHTS:
        raise SignqaError(f"cannot export {name}: a graph's weights would pass the limit of 2 GB")
    wanted = [own for own in PRECISIONS if own == "fp32" or own in precisions]
    files = trained.inputs.files() | _graphs(trained, wanted)
    with drafting(folder) as draft:
        needs = dict(trained.needs)
        if trained.vit:
            save_vit(trained.vit, draft / VISION)
            needs[VIT] = VisionEncoder(draft / VISION).fingerprint
        source = weights_digest(model, [getattr(model.t5.config, key) for key in _SETTINGS])
        write_bundle(draft, "answerer", files, trained.recipe, source, kind="t5", needs=needs)
        del files
        with checking(name):
            check = Check(trained)
            for precision in wanted:
                check.run(draft, precision)


@torch.no_grad()
def _graphs(trained: Trained, precisions: Collection[str]) -> dict[str, bytes]:
    t5, files = trained.model.t5, {}
    front = trace_front(trained.model, stack([x.arrays for x in samples(trained, TRACED)]))
    with listening(t5) as loudness:
        for sample in samples(trained, CALIBRATED if "int8" in precisions else ()):
            run_in_pytorch(trained, sample)
    for name in precisions:
        kind, suffix = PRECISIONS[name], ".onnx" if name == "fp32" else f".{name}.onnx"
        graph = encoder_graph(t5, front, kind(Nodes(), loudness))
        files[f"encoder{suffix}"] = graph.SerializeToString()
        files[f"decoder{suffix}"] = decoder_graph(t5, kind(Nodes(), loudness)).SerializeToString()
    return files
