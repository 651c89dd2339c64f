"""Lays the new tokens of many answers out as the inputs of one decoder step.

The cache has a row for each token: every layer's key and value. A step is told which rows to
read, so nothing in the cache moves when a draft is refused, a beam forks or a batch changes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from signqa.backends.buckets import bucket
from signqa.backends.graph import Array
from signqa.settings import MAX_BEAMS

CHOICES = 2 * MAX_BEAMS  # next tokens that a step offers after each token
# Padding is -1: the cache's last row, which stays blank.
AXES = {
    "tokens": ["tokens"],
    # An answer's new tokens form a tree. Each path to a leaf attends to itself as one sequence.
    "paths": ["paths", "path_length"],  # places in `tokens`
    "path_places": ["tokens"],  # places in `paths`, flattened
    "past": ["past"],  # the cache's rows for earlier tokens
    "seen": ["paths", "seen"],  # each path from the start token: places in `tokens` + `past`
    "distances": ["paths", "path_length", "seen"],  # how far back; negative is ahead
    # All of an answer's new tokens attend to its input together.
    "groups": ["answers", "group_size"],  # places in `tokens`
    "group_places": ["tokens"],  # places in `groups`, flattened
    "sources": ["answers", "source_length"],  # the cache's rows for the input
}
# A lone query would take another kernel, whose sums round differently.
_MIN_QUERIES = 2
# With fixed shapes, short axes share one size and others grow in step, to leave few combinations.
_LEAST_FIXED, _USUAL_BRANCHES = 16, 4


@dataclass(eq=False, slots=True)
class Node:
    """A token after those of its ancestors. `row` is its place in the cache, once it has one."""

    token: int
    parent: "Node | None"
    row: int = -1

    def lineage(self) -> list["Node"]:
        """From the start token to this one."""
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes[::-1]


@dataclass(frozen=True)
class Turn:
    """One answer's part in a step. Parents come before their children."""

    nodes: list[Node]
    source_rows: Array
    own_rows: Sequence[int]


def lay_out(turns: Sequence[Turn], fixed_shapes: bool) -> dict[str, Array]:
    """Also gives each new token a row, among those that its answer no longer reads."""
    places = {node: place for place, node in enumerate(x for turn in turns for x in turn.nodes)}
    size: Callable[[int, int], int] = bucket if fixed_shapes else max
    least = _LEAST_FIXED if fixed_shapes else _MIN_QUERIES
    count = size(len(places), least if fixed_shapes else 1)
    past: dict[Node, int] = {}
    paths, seen, groups = [], [], []
    for turn in turns:
        parents = {node.parent for node in turn.nodes}
        lineages = [node.lineage() for node in turn.nodes if node not in parents]
        for lineage in lineages:
            paths.append([places[node] for node in lineage if node in places])
            older = lineage[: -len(paths[-1])]
            seen.append([past.setdefault(x, count + len(past)) for x in older] + paths[-1])
        groups.append([places[node] for node in turn.nodes])
        read = {node.row for lineage in lineages for node in lineage if node not in places}
        free = (row for row in turn.own_rows if row not in read)
        for node in turn.nodes:
            node.row = next(free)

    def table(rows: Sequence[Sequence[int] | Array], height: int = 1, width: int = least) -> Array:
        padded = np.full((size(len(rows), height), size(max(map(len, rows)), width)), -1)
        for into, row in zip(padded, rows, strict=False):
            into[: len(row)] = row
        return padded

    branched = fixed_shapes and len(paths) > len(turns)
    height = _USUAL_BRANCHES * bucket(len(turns)) if branched else 1
    feed = {
        "tokens": table([[node.token for node in places]], width=count)[0],
        "paths": table(paths, height),
        "seen": table(seen, height),
        "groups": table(groups),
        "sources": table([turn.source_rows for turn in turns]),
    }
    spare = len(feed["groups"]) * feed["seen"].shape[1] if fixed_shapes else 1
    feed["past"] = table([[*(node.row for node in past), -1]], width=spare)[0]
    starts = np.zeros((len(feed["paths"]), 1, 1), np.int64)
    starts[: len(paths), 0, 0] = [len(a) - len(b) for a, b in zip(seen, paths, strict=True)]
    queries, keys = (np.arange(feed[name].shape[1]) for name in ("paths", "seen"))
    return feed | {
        "distances": starts + queries[:, None] - keys,
        "path_places": _places(feed["paths"], count),
        "group_places": _places(feed["groups"], count),
    }


def _places(table: Array, count: int) -> Array:
    """Where in the table each token is. One that several paths share is the same in each."""
    places = np.zeros(count + 1, np.int64)
    places[table.ravel()] = np.arange(table.size)
    return places[:count]
