"""Tells Linux each Python thread's name, so that a benchmark can see where CPU time goes.

Python imports this at start-up when its folder is on PYTHONPATH. It runs once for each thread.
"""

import sys
import threading
from pathlib import Path


def _name_this_thread(*_: object) -> None:
    sys.setprofile(None)
    Path("/proc/thread-self/comm").write_text(threading.current_thread().name)


threading.setprofile(_name_this_thread)
