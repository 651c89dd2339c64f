"""An open-vocabulary detector from transformers, such as Grounding DINO."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from signqa.agents.locating import Found, distinct
from signqa.agents.pictures import Picture
from signqa.errors import BadBundle, reason
from signqa.features import Features
from signqa.runtime import Runtime


class OpenVocabulary:
    """`source` is a name on the hub, or a folder. No code comes from either."""

    def __init__(self, source: str, min_score: float | None, runtime: Runtime) -> None:
        self._device = "cuda" if replace(runtime, backend="torch").on_gpu else "cpu"
        self._min_score = 0.35 if min_score is None else min_score
        self._one_at_a_time = threading.Lock()
        processors: Any = AutoProcessor
        try:
            self._processor = processors.from_pretrained(source, trust_remote_code=False)
            model, loaded = AutoModelForZeroShotObjectDetection.from_pretrained(
                source, trust_remote_code=False, output_loading_info=True
            )
        except Exception as error:  # the hub and each format of weights fail in their own ways
            raise BadBundle(f"cannot load the detector {source}: {reason(error)}") from error
        if missing := loaded["missing_keys"]:  # transformers would make them up
            raise BadBundle(f"the detector {source} lacks weights, such as {min(missing)}")
        self._model = model.to(self._device).eval()

    def find(self, photo: Features, picture: Picture, names: Sequence[str]) -> list[Found]:
        # A full stop parts one name from the next.
        labels = [[name.replace(".", " ") for name in names]]
        with self._one_at_a_time, torch.inference_mode():
            image = Image.fromarray(picture.pixels)
            inputs = self._processor(
                images=image, text=labels, truncation=True, return_tensors="pt"
            )
            [result] = self._processor.post_process_grounded_object_detection(
                self._model(**inputs.to(self._device)),
                threshold=self._min_score,
                text_labels=labels,
            )
        boxes, scores = result["boxes"].clamp(0, 1).tolist(), result["scores"].tolist()
        rows = zip(result["text_labels"], boxes, scores, strict=False)  # no boxes give one label
        return distinct([Found(label or "object", tuple(box), score) for label, box, score in rows])

    def count(self, photo: Features, picture: Picture, name: str) -> list[Found]:
        return [Found(name, item.box, item.score) for item in self.find(photo, picture, [name])]
