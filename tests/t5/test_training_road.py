"""SaL and BLIP-2 learn what only their own inputs tell, and keep it through export and serving."""

from collections import Counter

import pytest

from export.t5.checkpoint import load_checkpoint
from signqa.features import Features
from signqa.generating.inputs import stack
from tests.t5.learned import KINDS, UNSEEN
from tests.t5.toy_corpus import READING, image_id, toy_photo


def cases(kind):
    return [(n, *pair) for n in UNSEEN for pair in toy_photo(n)[1][kind].items()]


def in_pytorch(folder, kind, photo_of=lambda number: number):
    trained = load_checkpoint(str(folder / kind))
    rows = [
        trained.inputs.build(Features(100, 100, READING.lines, toy_photo(photo_of(n))[0]), question)
        for n, question, _ in cases(kind)
    ]
    ids = trained.model.generate(stack(rows), max_new_tokens=8)
    return list(map(trained.inputs.decode, ids.tolist()))


def share_right(kind, answers):
    """Of the question that was answered worst, and of the one answered best."""
    right = Counter()
    for (_, question, wanted), answer in zip(cases(kind), answers, strict=True):
        right[question] += (answer == wanted) / len(UNSEEN)
    return min(right.values()), max(right.values())


@pytest.mark.parametrize("kind", KINDS)
def test_unseen_photos_are_answered_from_their_own_features(learned, kind):
    assert share_right(kind, in_pytorch(learned, kind))[0] > 0.9
    # Another photo has the very same text, but its features give chance.
    assert share_right(kind, in_pytorch(learned, kind, lambda number: number + 50))[1] < 0.7


@pytest.mark.parametrize("kind", KINDS)
def test_the_exported_model_gives_the_same_answers_from_the_server(learned, server, kind):
    replies = [server.ask(q, image_id=image_id(n), model=kind) for n, q, _ in cases(kind)]
    answers = [reply.json().get("answer", reply.text) for reply in replies]
    assert answers == in_pytorch(learned, kind)
