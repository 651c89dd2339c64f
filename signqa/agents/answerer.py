"""The endpoint as an answerer, alone or behind a local one."""

import asyncio
import hashlib
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from featurestore.records import REGIONS
from signqa.agents.cascade import Cascade
from signqa.agents.config import Config, read_config
from signqa.agents.endpoint import Endpoint, Session, in_background
from signqa.agents.flow import Inquiry
from signqa.agents.locating import Detector, StoredRegions
from signqa.agents.pictures import Picture
from signqa.answerers import DeferredAnswerer, OnText, open_answerer
from signqa.answering.prediction import Prediction
from signqa.errors import BadSetting, MissingFeatures, ModelFailure, SignqaError
from signqa.extras import require_extra
from signqa.features import FILE, IF_STORED, Needs, Query
from signqa.runtime import Runtime
from signqa.settings import Settings, bundle_path

_MEANING = {
    "base_url",
    "model",
    "parameters",
    "mode",
    "agents",
    "max_side",
    "max_crops",
    "detector",
}


class RemoteAnswerer(DeferredAnswerer):
    def __init__(self, config: Config, detector: Detector | None, needs: Needs) -> None:
        self._endpoint, self._config, self._detector = Endpoint(config), config, detector
        self.needs = {FILE: None, **needs}
        self._pictures = WeakValueDictionary[bytes, asyncio.Future[Picture]]()
        described = config.model_dump_json(include=_MEANING)
        self.fingerprint = hashlib.sha256(described.encode()).hexdigest()

    def encode(self, queries: Sequence[Query]) -> list[Query]:
        return list(queries)

    def submit(self, encoded: Query, on_text: OnText | None = None) -> Future[Prediction]:
        """Nothing is streamed: until the vote, no text is known to be the answer."""
        return in_background(self.ask(encoded))

    async def ask(self, query: Query, stand_in: Prediction | None = None) -> Prediction:
        """A failure gives `stand_in`, marked with the reason, or is raised if there is none."""
        async with self._endpoint.session() as session:
            try:
                found, marks = await self._inquire(session, query), {"source": "endpoint"}
            except SignqaError as error:
                if stand_in is None:
                    raise
                found, marks = stand_in, {"source": "local", "fallback": str(error)}
        trace = {"trace": session.trace} if self._config.trace else {}
        return replace(found, details={**marks, "calls": session.calls, **trace})

    async def _inquire(self, session: Session, query: Query) -> Prediction:
        photo, question = query
        if photo.file is None:
            raise MissingFeatures("the endpoint needs the photo, and the store has only its text")
        try:
            async with session.in_time():
                shared = self._picture(photo.file)
                picture = await asyncio.shield(shared)
            detector = self._detector
            if not detector and REGIONS in photo.arrays:
                detector = StoredRegions(self._config.detector.min_score)
            inquiry = Inquiry(session, detector, photo, picture, question)
            by_agents = self._config.mode == "agents"
            return await (inquiry.by_agents() if by_agents else inquiry.zero_shot())
        except SignqaError:
            raise
        except Exception as error:  # its text might hold a header
            raise ModelFailure(f"the agents failed with {type(error).__name__}") from error

    def _picture(self, file: bytes) -> asyncio.Future[Picture]:
        """A photo is decoded once for all the questions that hold this future at the time."""
        if (shared := self._pictures.get(file)) is None:
            decoding = asyncio.to_thread(Picture, file, self._config.max_side)
            shared = self._pictures[file] = asyncio.create_task(decoding)
        return shared


def open_remote(path: Path, settings: Settings) -> DeferredAnswerer:
    config = read_config(path)
    detector, needs = _open_detector(config, path, settings.runtime), {}
    if config.mode == "agents" and not detector:
        # A cascade's local answer must neither wait for regions nor fail without them.
        needs[REGIONS] = None if settings.regions and config.cascade is None else IF_STORED
    remote = RemoteAnswerer(config, detector, needs)
    if config.cascade is None:
        return remote
    named = config.cascade.answerer
    bundle = bundle_path(named and _beside(path, named))
    if bundle and bundle.suffix == ".toml":
        raise BadSetting(f"{path}: cascade.answerer must be a bundle, not another endpoint")
    local = open_answerer(replace(settings, answerer=bundle))
    return Cascade(local, remote, config.cascade.threshold)


def _open_detector(config: Config, path: Path, runtime: Runtime) -> Detector | None:
    if config.mode != "agents" or not (name := config.detector.model):
        return None
    require_extra("export", "an open-vocabulary detector", "torch", "transformers")
    from signqa.agents.detector import OpenVocabulary

    return OpenVocabulary(_beside(path, name), config.detector.min_score, runtime)


def _beside(file: Path, name: str) -> str:
    """What is not found from the file's folder may be a name on the hub, or a URL."""
    return str(own) if (own := file.parent / Path(name).expanduser()).exists() else name
