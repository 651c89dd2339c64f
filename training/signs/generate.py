"""Synthetic photos of signs, as readings with labelled questions."""

import random

from featurestore.records import Reading
from training.signs.generic import generic_question
from training.signs.layout import lay_out
from training.signs.parse import written_scenes
from training.signs.question import Question
from training.signs.scene import Scene, fill_scene
from training.signs.shop_questions import shop_question
from training.signs.shopfront import compose_shop, trades
from training.signs.slots import Slots, draw

WRITTEN_SHARE = 0.7


def compose_scene(rng: random.Random) -> Scene:
    """One to four shop fronts and four questions about them."""
    places = draw(rng, "places").split()
    chosen = zip(rng.sample(trades(), len(places)), places, strict=True)
    shops = [compose_shop(rng, trade, place) for trade, place in chosen]
    questions: list[Question] = []
    while len(questions) < 4:
        if question := shop_question(rng, shops):
            questions.append(question)
    return Scene(tuple(shop.sign for shop in shops), tuple(questions))


def generate(rng: random.Random) -> tuple[Reading, list[Question]]:
    """One photo's reading, free of OCR errors, and its questions."""
    if rng.random() < WRITTEN_SHARE:
        scene, generic_tries = fill_scene(rng.choice(written_scenes()), Slots(rng)), 1
    else:
        scene, generic_tries = compose_scene(rng), 2
    generic = (generic_question(rng, scene.signs) for _ in range(generic_tries))
    questions = [*scene.questions, *filter(None, generic)]
    return lay_out(rng, scene.signs), questions
