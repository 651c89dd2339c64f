"""Runs an HSTFG or PhonoSTFG bundle."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from signqa.answering.prediction import Prediction
from signqa.backends.graph import CORES, Array, open_session
from signqa.bundle import Bundle, read_spec
from signqa.captioning.decoding import Decoded, greedy, spell_out
from signqa.captioning.inputs import NodeBuilder, Nodes
from signqa.captioning.language import word_states
from signqa.captioning.samples import sample_photo
from signqa.captioning.spec import SPEC, Spec
from signqa.captioning.vectors import WordVectors
from signqa.features import Features, Needs
from signqa.generating.inputs import stack
from signqa.language.phobert import PieceTokenizer
from signqa.runtime import AUTO, Runtime

ENCODER, DECODER, LANGUAGE = "encoder", "decoder", "language"
UPDATED = "new_"  # starts the name of a cache as the decoder returns it


def memory_names(spec: Spec) -> list[str]:
    """What the encoder hands to the decoder. All but the first three are caches."""
    caches = [f"{part}{n}" for n in range(spec.decoder_layers) for part in ("keys", "values")]
    return ["words", "pointer_keys", "visible", *caches]


class Captioner:
    """Thread-safe. Padding is masked, so a caption does not rest on its batch mates."""

    def __init__(self, path: Path, runtime: Runtime = AUTO) -> None:
        bundle = Bundle("captioner", path)
        self.spec = spec = read_spec(Spec, bundle.file(SPEC))
        self.fingerprint = bundle.fingerprint({})
        self.needs: Needs = spec.needs
        stems = [ENCODER, DECODER, *([LANGUAGE] if spec.language_width else [])]
        self._graphs = {x: open_session(bundle.graph(runtime, x), runtime, CORES) for x in stems}
        language = None
        if spec.language_width:
            language = partial(word_states, PieceTokenizer.load(bundle.file), self._states)
        vectors = WordVectors.load(bundle.file) if spec.vector_width else None
        self.builder = NodeBuilder(spec, vectors, language)

    def caption(self, photos: Sequence[Features]) -> list[Prediction]:
        nodes = [self.builder.build(photo) for photo in photos]
        pairs = zip(self.decode(nodes), nodes, strict=True)
        return [spell_out(decoded, self.spec.vocabulary, own) for decoded, own in pairs]

    def warm_up(self) -> None:
        self.caption([sample_photo(self.spec, np.random.default_rng(0), 20, 10)])

    def decode(self, nodes: Sequence[Nodes]) -> list[Decoded]:
        if not nodes:
            return []
        names = memory_names(self.spec)
        memory = self._graphs[ENCODER].run(stack([own.arrays for own in nodes]), keep=names)
        caches = {UPDATED + name: memory[name] for name in names[3:]}

        def step(tokens: Array, positions: Array) -> tuple[Array, Array]:
            feed = {"tokens": tokens, "positions": positions, **memory}
            outputs = self._graphs[DECODER].run(feed, into=caches)
            return outputs["best"], outputs["chance"]

        return greedy(step, len(nodes), self.spec.longest)

    def _states(self, ids: Array) -> Array:
        states: Array = self._graphs[LANGUAGE].run({"ids": ids[None]})["states"][0]
        return states
