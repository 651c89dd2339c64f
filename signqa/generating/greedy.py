"""Greedy decoding. Drafts change how many steps it takes, and never what it says."""

from signqa.backends.graph import Array
from signqa.generating.drafts import MAX_DRAFTED, Drafter
from signqa.generating.layout import Node


class Greedy:
    """`tokens` is the answer so far, and `score` its log probability."""

    def __init__(self, start: int, eos: int, limit: int, drafter: Drafter | None = None) -> None:
        self.tokens: list[int] = []
        self.score = 0.0
        self.steps = self.drafted = self.accepted = 0
        self.rows_needed = limit + MAX_DRAFTED
        self._eos, self._limit, self._drafter = eos, limit, drafter
        self._nodes = [Node(start, None)]

    def propose(self, worth: float) -> list[Node]:
        root, room = self._nodes[0], self._limit - len(self.tokens) - 1
        self._nodes = [root, *(self._drafter.draft(root, worth, room) if self._drafter else ())]
        return self._nodes

    def advance(self, best: Array, scores: Array) -> bool:
        """Follows the drafts for as long as the model agrees, and takes its next token too."""
        places = {(node.parent, node.token): place for place, node in enumerate(self._nodes)}
        self.steps += 1
        self.drafted += len(self._nodes) - 1
        place = 0
        while True:
            node, token = self._nodes[place], int(best[place, 0])
            self.tokens.append(token)
            self.score += float(scores[place, 0])
            if token == self._eos or len(self.tokens) == self._limit:
                return True
            if self._drafter:
                self._drafter.follow(token)
            if (node, token) not in places:
                self._nodes = [Node(token, node)]
                return False
            place = places[node, token]
            self.accepted += 1
