"""Threads that give way to questions."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

# Elsewhere, a priority belongs to the whole process.
_NICENESS = 10 if sys.platform == "linux" else 0


def background_pool(threads: int, name: str) -> ThreadPoolExecutor:
    """Its threads have a low priority, which the threads that they start inherit."""
    return ThreadPoolExecutor(threads, name, initializer=os.nice, initargs=(_NICENESS,))
