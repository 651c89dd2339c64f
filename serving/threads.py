"""Threads that give way to questions."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

# A sixth of a question's share of a core. Much less, and any busy program would starve them.
_NICENESS = 8


def give_way() -> None:
    """Lowers the priority of this thread, and of the threads that it goes on to start."""
    if sys.platform == "linux":  # elsewhere, a priority belongs to the whole process
        os.nice(_NICENESS)


def background_pool(threads: int, name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, name, initializer=give_way)
