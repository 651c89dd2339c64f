"""Generated English signs, and a question on each. A fifth cannot be answered by copying."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split("|")]


_TRADES = {
    "Bakery": "Fresh bread every morning | Cakes and pies baked with love | Warm from our oven",
    "Dental Clinic": "Gentle care for the whole family | A brighter smile starts here",
    "Auto Repair": "We keep you on the road | Honest work at a fair price | Brakes done right",
    "Coffee House": "Wake up to something better | Slow roasted in small batches",
    "Pharmacy": "Your health is our first concern | Good advice comes free of charge",
    "Hair Salon": "Walk in tired and walk out new | Style that turns heads",
    "Book Store": "Find your next great story | Old friends on every shelf",
    "Noodle Bar": "A taste of home in every bowl | Hot soup for cold days",
    "Laundry": "In by nine and out by five | We take the load off your hands",
    "Pet Supplies": "Everything for your best friend | Happy tails since we opened",
    "Hardware": "The right tool for every job | If we lack it you do not need it",
    "Flower Shop": "Say it with roses | Cut at dawn and delivered by noon",
    "Guest House": "Sleep well and travel far | Quiet rooms in the heart of town",
    "Fitness Club": "Stronger than you were yesterday | Your first week is on us",
}
_NAMES = _listed(
    "Golden Lotus | Blue River | Green Valley | Old Harbour | Lucky Star | Red Lantern | Sunrise |"
    "Three Sisters | Maple Leaf | Silver Moon | Uncle Tam's | North Bridge | Little Saigon |"
    "Royal Oak | Bamboo Garden | Miller and Sons | White Crane | Evergreen | Pacific | Twin Pines"
)
_STREETS = _listed(
    "Nguyen Hue Street | King Edward Road | Market Square | Le Loi Boulevard | Cherry Lane |"
    "Station Road | West Lake Avenue | Hillcrest Drive | Tran Phu Street | Victoria Parade"
)
_PLACES = _listed("District 3 | Springfield | Da Nang | Portland | Old Town | Brighton | Hanoi")
_OWNERS = _listed("Anna Tran | Peter Walsh | Minh Pham | Grace Okafor | Luis Romero | Helen Cho")
_DAYS = _listed("Monday to Friday | every day | Tuesday to Sunday | weekdays")
_OFFERS = _listed(
    "Free delivery within five miles | Students get 15% off | Buy two and get one free |"
    "Free parking behind the building | Cash and cards accepted | Now hiring weekend staff"
)
_QUESTIONS = {
    "name": "What is the name of this business? | What is the shop called? |"
    "What is the full name on the sign?",
    "address": "What is the address? | Where is this business located? |"
    "What is the full address of the shop?",
    "slogan": "What is the slogan? | What motto does the sign show? | What does the tagline say?",
    "phone": "What is the phone number? | Which number should I call?",
    "hours": "What are the opening hours? | When is the shop open?",
    "owner": "Who is the owner? | Who runs this place?",
    "unwritten": "Is this a restaurant, yes or no? | Can I buy medicine here, yes or no? |"
    "What language is the sign written in? | Is there a phone number on the sign, yes or no? |"
    "Translate the slogan into German. | Translate the slogan into French. |"
    "Is the tone of the slogan positive or negative? | Which continent is this shop on?",
}
_MIX = _listed(
    "name | address | slogan | phone | unwritten | name | address | slogan | hours | unwritten |"
    "name | address | slogan | owner | unwritten"
)


@dataclass(frozen=True)
class Sign:
    lines: list[str]
    question: str


def signs(count: int, seed: int) -> list[Sign]:
    rng = random.Random(seed)
    return [
        Sign(list(_lines(topic, rng)), rng.choice(_listed(_QUESTIONS[topic])))
        for topic in islice(cycle(_MIX), count)
    ]


def _lines(topic: str, rng: random.Random) -> Iterator[str]:
    trade, pick, number = rng.choice(list(_TRADES)), rng.choice, rng.randint
    name = f"{pick(_NAMES)} {trade}"
    yield name.upper() if rng.random() < 0.3 else name
    yield pick(_listed(_TRADES[trade]))
    address = f"{number(1, 480)} {pick(_STREETS)}, {pick(_PLACES)}"
    phone = f"0{number(200, 999)} {number(100, 999)} {number(100, 999)}"
    details = {
        "address": pick(["", "Address: "]) + address,
        "phone": pick(["Tel: ", "Call ", "Phone: "]) + phone,
        "hours": f"Open {pick(_DAYS)} from {number(6, 10)} am to {number(5, 11)} pm",
        "owner": pick(["Owner: ", "Managed by "]) + pick(_OWNERS),
        "offer": pick(_OFFERS),
        "year": f"Since {number(1950, 2022)}",
    }
    shown = [line for kind, line in details.items() if kind == topic or rng.random() < 0.5]
    yield from rng.sample(shown, len(shown))
