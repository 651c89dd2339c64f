"""Loads everything before the first request."""

import numpy as np

from featurestore.records import Reading
from serving.config import DEFAULT_MODEL, ServerConfig
from serving.threads import background_pool
from signqa.answerers import predict
from signqa.features import Features
from signqa.pipeline import Pipeline


class Models:
    """A pipeline for each answerer, all on one reader and store. Each model has run once.

    Raises on a bad bundle, device or store.
    """

    def __init__(self, config: ServerConfig) -> None:
        self.pipeline = Pipeline.of(config.settings, upload_limit=config.store_limit)
        self.by_name = {DEFAULT_MODEL: self.pipeline}
        for name, bundle in config.models.items():
            self.by_name[name] = self.pipeline.with_answerer(bundle)
        # The reader's threads take their priority from whichever thread first needs them.
        with background_pool(1, "warm-up") as pool:
            reading = pool.submit(self._read_a_blank).result()
        photo = Features(reading.width, reading.height, reading.lines)
        for pipeline in self.by_name.values():
            if not pipeline.answerer.needs:  # which also spares an endpoint the call
                predict(pipeline.answerer, [(photo, "biển ghi gì?")])
        if config.settings.captioner:
            _ = self.pipeline.captioner
        # Last, so that a server that cannot start makes no store.
        _ = self.pipeline.supply

    def _read_a_blank(self) -> Reading:
        return self.pipeline.reader.read([np.zeros((32, 32, 3), np.uint8)])[0]
