"""Questions about the facts on composed shop signs."""

import random
from collections.abc import Sequence

from training.signs.phrasing import only_once, phrase, pointers
from training.signs.question import Question
from training.signs.scene import find_all
from training.signs.shopfront import Shop, trades
from training.signs.slots import draw

# Without these facts another line could pass for the answer, so "not shown" would be arguable.
_NEVER_NULL = ("name", "sells", "products", "slogan", "name_colour", "has_product")
_PHONE_KINDS = ("mobile", "landline", "hotline", "zalo")
_ABOUT_TRADE = ("sells", "products", "has_product")
_NULL_CHANCE = 0.18  # most facts are absent from most signs; this keeps nulls near a tenth


def _subject(rng: random.Random, shop: Shop, shops: Sequence[Shop], intent: str) -> dict[str, str]:
    """Words for the shop and its sign that fit no neighbour and give no answer away."""
    signs, facts = [each.sign for each in shops], shop.facts
    head = rng.choice((*shop.trade.heads, draw(rng, f"head_{shop.trade.group}")))
    boards = pointers(rng, shop.sign, signs, by_colour=True)
    if len(shops) == 1 or [each for each in shops if intent in each.facts] == [shop]:
        names = [rng.choice(shop.trade.heads), f"{head} {draw(rng, 'this')}"]
    else:
        names = []
    if len(shops) > 1:
        names += [f"{head} {draw(rng, f'at_{shop.sign.place}')}", f"{head} có {boards[-1]}"]
    neighbours = [sign for sign in signs if sign is not shop.sign]
    for fact, spoiled in (("name", ("name",)), ("trade", _ABOUT_TRADE)):
        if fact in facts and intent not in spoiled and not find_all(facts[fact][:1], neighbours):
            names += [f"{head} {facts[fact][0]}"] * len(shops[:2])
    name = rng.choice(names)
    return {"shop": name, "sign": rng.choice((*boards, f"{draw(rng, 'board')} của {name}"))}


def shop_question(rng: random.Random, shops: Sequence[Shop]) -> Question | None:
    """A random question, or None if the one drawn has no clear answer here."""
    shop, intent = rng.choice(shops), draw(rng, "shop_intent")
    facts, group = shop.facts, shop.trade.group
    kind, spans, product = "span", facts.get(intent, []), ""
    if intent == "has_product" and shop.products:
        if rng.random() < 0.55:
            product = rng.choice(shop.products)
            kind, spans = "yes", [product]
        else:
            other = rng.choice([trade for trade in trades() if trade.group == group])
            kind, product = "no", rng.choice(other.products)
            if product in shop.trade.products or shop.sign.find(product):
                return None
    elif intent in ("has_phone", "has_address", "has_web", "has_hours"):
        spans = facts.get(intent.removeprefix("has_"), [])
        kind = "yes" if spans else "no"
    elif intent == "name_colour" and "name" in facts:
        kind, spans = "text_colour", facts["name"][:1]
        if not only_once(spans[0], [each.sign for each in shops]):
            return None
    elif not spans:
        arguable = intent in _NEVER_NULL or (intent in _PHONE_KINDS and "phone" in facts)
        if arguable or rng.random() > _NULL_CHANCE:
            return None
        kind = "null"
    bank = f"{intent}_{group}" if intent in _ABOUT_TRADE else intent
    text = phrase(rng, bank, product=product, **_subject(rng, shop, shops, intent))
    return Question(text, kind, find_all(spans, [shop.sign]))
