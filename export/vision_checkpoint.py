"""A transformers vision model with its image processor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel

from export.checkpoint_file import weights_digest
from export.pretrained import load_model, loading, short_name

# From a transformers model and its normalised input to the outputs that the stage expects.
Outputs = Callable[[Any, Tensor], tuple[Tensor, ...]]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    model: PreTrainedModel
    processor: Any  # transformers' image processor, in its Pillow form

    def digest(self) -> str:
        """Stands for the weights and every setting that the graph is built from."""
        config = self.model.config.to_dict()
        for name in ("_name_or_path", "transformers_version"):
            config.pop(name, None)
        return weights_digest(self.model, [config, self.normalisation])

    @property
    def normalisation(self) -> tuple[float, Any, Any]:
        """The factor, mean and deviation that turn RGB bytes into the model's input."""
        settings = self.processor
        factor = settings.rescale_factor if settings.do_rescale else 1
        if not settings.do_normalize:
            return factor, 0, 1
        return factor, settings.image_mean, settings.image_std


def load_checkpoint(
    source: str, model_class: Any, processor_class: Any, unused: str, **options: Any
) -> Checkpoint:
    """`unused` matches the names of weights that the file may hold and the model lack."""
    with loading(source):
        processor = processor_class.from_pretrained(source)
    model = load_model(source, model_class, unused, **options)
    return Checkpoint(short_name(source), model, processor)
