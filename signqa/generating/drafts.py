"""Guesses how an answer goes on, from where in the photo's text it seems to be copying."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, count, cycle, islice, takewhile

import numpy as np

from signqa.generating.layout import Node

MAX_DRAFTED = 31  # in one step, beside the last token said
# The chances that a copy goes on, within a line and into the next.
_ALONG, _ACROSS = 0.95, 0.3
_COPIED = 0.7  # the chance that an answer starts with a token of the text
_LINE_START = 8  # how much likelier a line's first token is to start a copy than another
# Weights of the other ways to explain a token: a new copy, a respelling, and the model's own word.
_JUMP, _RESPELLED, _OWN = 0.3, 0.003, 0.003
_UNLIKELY = 0.005
_LONGEST_LOOP, _SURE_LOOP = 16, 4  # tokens in one round, and those said again before it is believed


class Drafter:
    """Keeps, for each token of the text, the chance that the answer says it next."""

    def __init__(self, lines: Sequence[Sequence[int]]) -> None:
        self._tokens = np.array([token for line in lines for token in line], np.int64)
        firsts = np.array([not place for line in lines for place in range(len(line))], bool)
        self._carried = np.where(firsts, _ACROSS, _ALONG)
        starts = np.where(firsts, _LINE_START, 1)
        self._starts = starts / max(starts.sum(), 1)
        self._chances = _COPIED * self._starts
        self._said: list[int] = []

    def follow(self, token: int) -> None:
        """Takes note of the answer's next token."""
        self._said.append(token)
        said = (self._tokens == token) * (self._chances + _JUMP * self._starts)
        said += _RESPELLED * self._chances
        self._chances = np.zeros_like(said)
        self._chances[1:] = said[:-1] / (said.sum() + _OWN) * self._carried[1:]

    def draft(self, root: Node, worth: float, depth: int) -> list[Node]:
        """A tree below `root`, at most `depth` deep, of tokens with a chance of `worth` or more."""
        if looping := self._loop_ahead()[: min(depth, MAX_DRAFTED)]:
            chain = accumulate(looping, lambda parent, token: Node(token, parent), initial=root)
            return list(chain)[1:]
        tokens, carried = self._tokens.tolist(), self._carried.tolist()
        offers: list[tuple[float, int, Node, int, dict[int, float]]] = []
        order = count()

        def offer(parent: Node, level: int, chances: Iterable[tuple[int, float]]) -> None:
            by_token: dict[int, dict[int, float]] = defaultdict(dict)
            for place, chance in chances:
                by_token[tokens[place]][place] = chance
            for token, own in by_token.items():
                if (chance := sum(own.values())) >= worth and level <= depth:
                    heapq.heappush(offers, (-chance, next(order), Node(token, parent), level, own))

        likely = np.flatnonzero(self._chances > _UNLIKELY)
        offer(root, 1, zip(likely.tolist(), self._chances[likely].tolist(), strict=True))
        nodes: list[Node] = []
        while offers and len(nodes) < MAX_DRAFTED:
            *_, node, level, own = heapq.heappop(offers)
            nodes.append(node)
            following = (place + 1 for place in own if place + 1 < len(tokens))
            offer(node, level + 1, ((x, own[x - 1] * carried[x]) for x in following))
        return nodes

    def _loop_ahead(self) -> list[int]:
        """An answer that repeats itself tends to go on to the limit, and holds up its batch."""
        back = self._said[::-1]
        for period in range(1, _LONGEST_LOOP + 1):
            repeated = len(list(takewhile(bool, map(int.__eq__, back, back[period:]))))
            if repeated >= max(period, _SURE_LOOP):
                return list(islice(cycle(self._said[-period:]), 2 * repeated))
        return []
