"""Shop signs composed from parts, each with the facts that it states."""

import random
from dataclasses import dataclass
from functools import cache

from training.signs.scene import Printed, Sign
from training.signs.slots import Slots, draw
from training.signs.wordlists import word_lists

Facts = dict[str, list[str]]  # intent: candidate answers, best first


@dataclass(frozen=True)
class Trade:
    """`group` is food, goods or service; `heads` are nouns for the business, such as `quán`."""

    group: str
    heads: list[str]
    title: str
    products: list[str]


@dataclass(frozen=True)
class Shop:
    """A sign, its facts, and the products that it lists."""

    sign: Sign
    trade: Trade
    facts: Facts
    products: list[str]


@cache
def trades() -> list[Trade]:
    """Every trade in `words/trades.txt`."""
    return [
        Trade(group, heads.split(", "), title, products.split(", "))
        for group in ("food", "goods", "service")
        for heads, title, products in (row.split("; ") for row in word_lists()[f"trades_{group}"])
    ]


def _address(rng: random.Random, slots: Slots, facts: Facts) -> list[str]:
    template = draw(rng, "address")
    address, house, street = map(slots.fill, (template, "{house}", "{street}"))
    facts["address"] = [address]
    facts["house"] = [house, f"số {house}"]
    facts["street"] = [street, f"đường {street}", f"phố {street}"]
    for part in ("ward", "district", "city"):
        if f"{{{part}part}}" in template:
            facts[part] = [slots.fill(f"{{{part}part}}"), slots.fill(f"{{{part}}}")]
    line = draw(rng, "label_address") + address
    if "district" in facts and rng.random() < 0.2:
        head, district, tail = line.partition(facts["district"][0])
        return [head.rstrip(" ,-–"), district + tail]
    return [line]


def _phones(rng: random.Random, facts: Facts) -> list[str]:
    parts: list[str] = []
    callable_numbers: list[str] = []
    for kind in draw(rng, "phone_kinds").split():
        numbers = [draw(rng, f"number_{kind}") for _ in range(rng.choice((1, 1, 1, 2)))]
        run = draw(rng, "between_numbers").join(numbers)
        parts.append(draw(rng, f"label_{kind}") + run)
        facts[kind] = [run, *numbers]
        if kind != "fax":
            callable_numbers += numbers
    lines = [draw(rng, "between").join(parts)] if rng.random() < 0.6 else parts
    # From the first number to the last, labels between them included, if one line holds them.
    first, last = callable_numbers[0], callable_numbers[-1]
    runs = [
        line[line.index(first) : line.rindex(last) + len(last)]
        for line in lines
        if first in line and last in line
    ]
    facts["phone"] = runs + callable_numbers
    if len(callable_numbers) > 1:
        facts["second_phone"] = [callable_numbers[1]]
    return lines


def _details(rng: random.Random, slots: Slots, facts: Facts) -> list[str]:
    """The small print."""
    blocks = [_address(rng, slots, facts)] if rng.random() < 0.7 else []
    if rng.random() < 0.7:
        blocks.append(_phones(rng, facts))
    for intent, chance in (("web", 0.25), ("email", 0.15), ("hours", 0.25), ("year", 0.08)):
        if rng.random() < chance:
            facts[intent] = [slots.fill(f"{{{intent}}}")]
            blocks.append([draw(rng, f"label_{intent}") + facts[intent][0]])
    if "hours" in facts:
        facts |= {"opening": [slots.fill("{opening}")], "closing": [slots.fill("{closing}")]}
    if rng.random() < 0.3:
        rng.shuffle(blocks)
    if len(blocks) > 1 and rng.random() < 0.25:
        first, second = blocks[:2]
        blocks[:2] = [[*first[:-1], first[-1] + draw(rng, "between") + second[0], *second[1:]]]
    return [line for block in blocks for line in block]


def compose_shop(rng: random.Random, trade: Trade, place: str) -> Shop:
    """A sign with a name, a trade line or both, and each other part at random."""
    slots, facts = Slots(rng), Facts()
    background, *inks = draw(rng, "colour_scheme").split()
    lines: list[Printed] = []

    def write(size: int, texts: list[str], capitals: float) -> None:
        colour, upper = rng.choice(inks), rng.random() < capitals
        lines.extend(Printed(size, colour, text.upper() if upper else text) for text in texts)

    title = rng.choice((trade.title, f"{rng.choice(trade.heads)} {trade.title}"))
    name = draw(rng, "shop_name")
    heading = draw(rng, "heading").split("/")
    for row in heading:
        text = row[2:].format(title=title[0].upper() + title[1:], name=name)
        write(int(row[0]), [text], 0.75)
    if "{name}" in "".join(heading):
        facts["name"] = [name, f"{title} {name}", f"{trade.title} {name}", f"{name} {title}"]
    if "{title}" in "".join(heading):
        facts["sells"] = facts["trade"] = [trade.title, title]
    products = rng.sample(trade.products, rng.choice((0, 0, 2, 3, 3, 4, 5)))
    if products:
        between, cut = draw(rng, "between_products"), rng.choice((2, 3, 5, 5))
        shown = [product[0].upper() + product[1:] for product in products]
        rows = [between.join(shown[start : start + cut]) for start in range(0, len(shown), cut)]
        facts["products"] = [" ".join(rows)]
        facts["sells"] = facts["products"] + facts.get("trade", [])
        write(rng.choice((1, 1, 2)), [draw(rng, "label_products") + rows[0], *rows[1:]], 0.6)
    if rng.random() < 0.25:
        facts["slogan"] = [draw(rng, rng.choice(("slogan", f"slogan_{trade.group}")))]
        write(1, facts["slogan"], 0.4)
    write(1, _details(rng, slots, facts), 0.25)
    return Shop(Sign(place, background, tuple(lines)), trade, facts, products)
