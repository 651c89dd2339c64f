"""Runs the README's commands, in order, with the `signqa` beside this Python.

`make serve` takes the environment that `VENV` names, which must be installed already.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PROMISED = ("HOÀNG GIA", "0903 456 789", "1 read", "sign.jpg")


def run(language: str, code: str, cleanup: ExitStack) -> str:
    if code.startswith("make serve"):
        server = subprocess.Popen(["make", "--silent", "serve"], stdout=subprocess.PIPE, text=True)
        cleanup.enter_context(server)
        cleanup.callback(server.terminate)
        return server.stdout.readline()
    shell = ["bash", "-ec"] if language == "sh" else [sys.executable, "-Ic"]
    return subprocess.check_output([*shell, code], text=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        os.chdir(folder)
        for name in ("Makefile", "pyproject.toml", "constraints.txt", "examples"):
            Path(name).symlink_to(REPO / name)
        shutil.copytree(REPO / "examples", "photos")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        os.environ.update(PATH=path, XDG_DATA_HOME=folder, no_proxy="*")
        blocks = BLOCK.findall((REPO / "README.md").read_text("utf-8"))
        output = "".join(run(language, code, cleanup) for language, code in blocks)
    print(output)
    assert all(text in output for text in PROMISED), "the README promises other answers"


if __name__ == "__main__":
    main()
