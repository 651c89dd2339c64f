"""The model that a run starts from."""

from pathlib import Path

import torch

from export.pretrained import load_config
from export.t5.checkpoint_t5 import load_t5, load_tokenizer, t5_for, with_vocabulary
from export.t5.checkpoint_trained import Trained, check_finished
from export.t5.model_kinds import MODELS
from featurestore.records import REGIONS, VIT, WORDS
from signqa.errors import SignqaError
from signqa.features import Needs
from signqa.generating.inputs import InputBuilder
from signqa.generating.inputs_tokens import SEPARATOR
from signqa.generating.kinds import VIT5
from training.stored import StoredSet
from training.t5.settings import Plan

_VECTORS = {VIT: ["tokens"], WORDS: ["det_features", "rec_features"], REGIONS: ["features"]}
_BASE_WIDTH, _BASE_VISION_WIDTH = 768, 1408  # of BLIP-2's Q-Former


def check_start(plan: Plan) -> None:
    """Finds a wrong name before any time is spent on features."""
    if plan.start:
        check_finished(Path(plan.start))
        return
    try:
        load_config(plan.t5, "t5")
    except SignqaError as error:
        if plan.t5 != VIT5:
            raise
        raise SignqaError(
            f"{error} --t5 takes another T5 or a folder, and `signqa train small-t5` makes one."
        ) from error


def start_model(plan: Plan, data: StoredSet) -> Trained:
    """New parts are random, unless the earlier model has them."""
    spec = plan.spec.model_copy(update={"widths": _widths(data)})
    earlier = Trained.load(Path(plan.start)) if plan.start else None
    if earlier:
        tokenizer, weights = earlier.inputs.tokenizer, earlier.model.t5.state_dict()
        earlier.model.t5.config.dropout_rate = plan.dropout
        t5 = t5_for(earlier.model.t5.config, weights, "")
        t5.load_state_dict(weights)
        tokenizer.add_special_tokens([SEPARATOR] * (plan.kind == "sal"))
    else:
        t5 = load_t5(plan.t5, dropout_rate=plan.dropout)
        tokenizer = load_tokenizer(plan.t5, plan.kind)
    t5 = with_vocabulary(t5, tokenizer.get_vocab_size())
    sizes = _qformer_sizes(plan, t5.config.d_model) if plan.kind == "blip2" else {}
    model = MODELS[plan.kind](t5, spec, **sizes)
    if earlier:
        _check_features(earlier.needs, data.needs, plan)
        own = model.state_dict()
        with torch.no_grad():
            for name, kept in earlier.model.state_dict().items():
                if name in own and own[name].shape == kept.shape:
                    own[name].copy_(kept)
    return Trained(model, InputBuilder(spec, tokenizer), data.needs)


def _check_features(earlier: Needs, now: Needs, plan: Plan) -> None:
    for role in earlier.keys() & now.keys():
        if earlier[role] != now[role]:
            raise SignqaError(f"{plan.start} was trained on another model's {role} features")


def _widths(data: StoredSet) -> dict[str, int]:
    """A photo with no words or regions may not tell their width."""
    widths: dict[str, int] = {}
    for photo in data.photos:
        for role, arrays in photo.features().arrays.items():
            if len(arrays[_VECTORS[role][0]]):
                widths[role] = sum(arrays[name].shape[1] for name in _VECTORS[role])
        if widths.keys() == data.needs.keys():
            return widths
    raise SignqaError(f"no photo has any {min(data.needs.keys() - widths.keys())}")


def _qformer_sizes(plan: Plan, t5_width: int) -> dict[str, int]:
    """BLIP-2's own beside a base T5, and narrower beside a smaller one."""
    width = min(t5_width, _BASE_WIDTH)
    return {
        "queries": plan.queries,
        "num_hidden_layers": plan.qformer_layers,
        "hidden_size": width,
        "num_attention_heads": width // 64 if width % 64 == 0 else 1,
        "intermediate_size": 4 * width,
        "encoder_hidden_size": _BASE_VISION_WIDTH * width // _BASE_WIDTH,
    }
