"""What both peers do with a request: the same lookup, checks and reply as ours."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from signqa.answering.answerer import Answerer
from signqa.pipeline import Pipeline
from signqa.questions import check_question


class Questions:
    def __init__(self, store: str, answerer: Answerer | None = None) -> None:
        self._pipeline = Pipeline(store)
        self._answerer = answerer or self._pipeline.answerer

    def answer(self, bodies: Sequence[Mapping[str, str]]) -> list[dict[str, Any]]:
        photos = [self._pipeline.lookup(body["image_id"]) for body in bodies]
        questions = [check_question(body["question"]) for body in bodies]
        queries = list(zip((photo.reading for photo in photos), questions, strict=True))
        answers = map(self._pipeline.conclude, self._answerer.answer(queries), photos)
        return [answer.to_json() for answer in answers]


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--store", required=True)
    parser.add_argument("--port", type=int, required=True)
    return parser
