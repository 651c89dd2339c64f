"""Loads everything before the first request."""

from collections.abc import Callable, Collection

import numpy as np

from featurestore.interface import PhotoStore
from featurestore.records import OCR, WORDS, Reading
from serving.config import DEFAULT_MODEL, ServerConfig
from serving.lineup import DECODE, DETECT, ENCODE, ROLES, Card, Lineup
from serving.threads import background_pool
from signqa.answerers import AnyAnswerer, DeferredAnswerer, predict
from signqa.backends.graph import CORES, photos_at_once
from signqa.backends.warming import warm_up
from signqa.features import Features
from signqa.pipeline import Pipeline

READ_BATCH = 2 * CORES  # or a GPU's batch, if that is larger
_BLANK = Reading(32, 32, ())


class Models:
    """A pipeline for each answerer, all on one reader and store. Those of the `roles` are warm.

    Raises on a bad bundle, device or store.
    """

    def __init__(
        self, config: ServerConfig, store: Callable[[], PhotoStore], roles: Collection[str] = ROLES
    ) -> None:
        self.pipeline = pipeline = Pipeline.of(
            config.settings, upload_limit=config.store_limit, open_store=store
        )
        read_batch = max(READ_BATCH, photos_at_once(config.settings.runtime))
        self.by_name: dict[str, Pipeline] = {}
        makers, answerers, captioner = {}, {}, None
        if DETECT in roles:
            # The reader's threads take their priority from whichever thread first needs them.
            with background_pool(1, "warm-up") as pool:
                pool.submit(_warm_detection, pipeline, config.has_own_models).result()
            makers = {role: model.fingerprint for role, model in pipeline.array_models.items()}
            makers[OCR] = pipeline.reader.fingerprint
        if ENCODE in roles or DECODE in roles:
            for name, bundle in {DEFAULT_MODEL: config.settings.answerer, **config.models}.items():
                answerer = (own := pipeline.with_answerer(bundle)).answerer
                if (deferred := isinstance(answerer, DeferredAnswerer)) or ENCODE in roles:
                    _warm_answerer(answerer, roles)
                    self.by_name[name] = own
                    kind = deferred, getattr(answerer, "screens", False)
                    answerers[name] = Card(name, answerer.fingerprint, answerer.needs, *kind)
        if DECODE in roles and config.settings.captioner:
            warm_up(model := pipeline.captioner)
            captioner = Card("captioner", model.fingerprint, model.needs)
        self.lineup = Lineup(makers, read_batch, answerers, captioner)
        if DETECT in roles:  # last, so that a server that cannot start makes no store
            _ = pipeline.supply


def _warm_detection(pipeline: Pipeline, with_words: bool) -> None:
    blank = [np.zeros((_BLANK.height, _BLANK.width, 3), np.uint8)]
    (pipeline.reader.read_words if with_words else pipeline.reader.read)(blank)
    others = [model for role, model in pipeline.array_models.items() if role != WORDS]
    for model in others:
        model.extract(blank)
    warm_up(pipeline.reader, *others)


def _warm_answerer(answerer: AnyAnswerer, roles: Collection[str]) -> None:
    if hasattr(answerer, "load_decoder"):  # a T5, of which a deployment runs only its own half
        for role, load in (ENCODE, "load_encoder"), (DECODE, "load_decoder"):
            if role in roles:
                getattr(answerer, load)()
        return
    warm_up(answerer)
    if not answerer.needs:  # which also spares an endpoint the call
        predict(answerer, [(Features(_BLANK.width, _BLANK.height, ()), "biển ghi gì?")])
