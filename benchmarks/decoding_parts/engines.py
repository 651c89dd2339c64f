"""The engines that `bench-decoding` compares. Each turns signs and their questions into answers."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import torch
from transformers import AutoTokenizer, T5ForConditionalGeneration

from benchmarks.decoding_parts.questions import Sign
from export.t5.bundle import save_answerer
from export.t5.checkpoint import load_checkpoint
from featurestore.records import Line
from signqa.backends.graph import CORES
from signqa.batching import batches
from signqa.bundle import MANIFEST
from signqa.features import Features
from signqa.generating.answerer import GenerativeAnswerer
from signqa.generating.inputs import InputSpec
from signqa.outputs import replacing
from signqa.runtime import CPU
from signqa.text import normalise

MODEL = "google/flan-t5-base"
# Only an answer that repeats itself for ever is longer, and those should not decide the times.
_SPEC = InputSpec(kind="text", answer_tokens=48)
_BATCH = 16  # the peers' batches, which they fill with inputs of like length


def _prompts(signs: Sequence[Sign]) -> list[str]:
    return [_SPEC.prompt.format(question=x.question, text=" ".join(x.lines)) for x in signs]


def _photo_of(sign: Sign) -> Features:
    box = (0, 0), (1, 0), (1, 1), (0, 1)
    return Features(1, 1, tuple(Line(text, box, 1, (0, 0, 0), (0, 0, 0)) for text in sign.lines))


class Ours:
    def __init__(self, cache: Path, drafts: bool = True) -> None:
        if not (cache / "signqa" / MANIFEST).exists():
            save_answerer(load_checkpoint(MODEL), cache / "signqa", ["int8"])
        self._answerer = GenerativeAnswerer(cache / "signqa", CPU, drafts=drafts)
        self._answerer.inputs.spec = _SPEC
        self.counts = Counter[str]()

    def __call__(self, signs: Sequence[Sign]) -> list[str]:
        answerer = self._answerer
        encoded = answerer.encode([(_photo_of(sign), sign.question) for sign in signs])
        searches = [future.result() for future in list(map(answerer.generate, encoded))]
        for search in searches:
            self.counts.update(answers=1, tokens=len(search.tokens), steps=search.steps)
            self.counts.update(drafted=search.drafted, accepted=search.accepted)
        return [answerer.inputs.decode(search.tokens) for search in searches]


class CTranslate2:
    """`workers` each take a batch, and share the cores."""

    def __init__(self, cache: Path, workers: int) -> None:
        if not (folder := cache / "ctranslate2").exists():
            with replacing(folder) as draft:
                converter = ctranslate2.converters.TransformersConverter(MODEL)
                converter.convert(str(draft), quantization="int8")
        self._tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self._translator = ctranslate2.Translator(
            str(folder), compute_type="int8", inter_threads=workers, intra_threads=CORES // workers
        )

    def __call__(self, signs: Sequence[Sign]) -> list[str]:
        tokenizer = self._tokenizer
        pieces = list(map(tokenizer.convert_ids_to_tokens, tokenizer(_prompts(signs)).input_ids))
        results = self._translator.translate_batch(
            pieces, beam_size=1, max_batch_size=_BATCH, max_decoding_length=_SPEC.answer_tokens
        )
        ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return list(map(normalise, tokenizer.batch_decode(ids, skip_special_tokens=True)))


class Transformers:
    def __init__(self) -> None:
        torch.set_num_threads(CORES)
        self._tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self._model = T5ForConditionalGeneration.from_pretrained(MODEL, dtype=torch.float32)

    def __call__(self, signs: Sequence[Sign]) -> list[str]:
        prompts, answers = _prompts(signs), {}
        for batch in batches(sorted(prompts, key=len), _BATCH):
            inputs = self._tokenizer(batch, return_tensors="pt", padding=True)
            ids = self._model.generate(**inputs, max_new_tokens=_SPEC.answer_tokens)
            texts = self._tokenizer.batch_decode(ids, skip_special_tokens=True)
            answers.update(zip(batch, texts, strict=True))
        return [normalise(answers[prompt]) for prompt in prompts]
