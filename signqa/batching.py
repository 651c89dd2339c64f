"""Batches in which each item succeeds or fails alone. A failure takes its result's place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from signqa.errors import MissingFeatures, ModelFailure, SignqaError

Item = TypeVar("Item")
Result = TypeVar("Result")


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def attempt(function: Callable[[Item], Result], item: Item) -> Result | SignqaError:
    """The result, or the expected error."""
    try:
        return function(item)
    except SignqaError as error:
        # A traceback's frames would keep the photo in memory for as long as the error lives.
        error.__cause__ = error.__context__ = None
        return error.with_traceback(None)


def unwrap(outcome: Result | SignqaError) -> Result:
    """Returns a result, and raises an error."""
    if isinstance(outcome, SignqaError):
        raise outcome
    return outcome


def map_valid(
    stage: Callable[[list[Item]], Sequence[Result | SignqaError]],
    items: Sequence[Item | SignqaError],
) -> list[Result | SignqaError]:
    """Runs `stage` on the items that have not failed yet. Earlier errors keep their places."""
    valid = [item for item in items if not isinstance(item, SignqaError)]
    results = iter(stage(valid) if valid else ())
    return [item if isinstance(item, SignqaError) else next(results) for item in items]


def halving(
    model: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
) -> list[Result]:
    """Runs a model on a batch, or on its halves if it runs out of memory."""
    try:
        return list(model(items))
    except MemoryError:
        if len(items) <= 1:
            raise
    # Out here, the error no longer holds on to the failed call's arrays.
    middle = len(items) // 2
    return halving(model, items[:middle]) + halving(model, items[middle:])


def run_isolated(
    model: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
) -> list[Result | SignqaError]:
    """Runs a model on a batch and, should it crash, on each item alone."""
    try:
        return halving(model, items)
    except MissingFeatures as error:
        if len(items) == 1:
            return [error]
    except SignqaError:  # a bad bundle or device is no item's fault
        raise
    except Exception as error:
        if len(items) == 1:
            failure = ModelFailure(f"the model failed on this input: {error!r}")
            failure.__cause__ = error
            return [failure]
    return [outcome for item in items for outcome in run_isolated(model, [item])]
