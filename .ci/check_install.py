"""Uses an installed signqa as a newcomer would. Usage: python -I check_install.py SIGN_PHOTO"""

import base64
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

SIGNQA = Path(sys.executable).with_name("signqa")
QUESTION, PHONE = "Số điện thoại là gì?", "0903456789"
SHORT_LOAD = "--duration", "1", "--photos", "2"
PORT = 8000  # free, as this runs in a network namespace of its own


def check_answer(source: str, reply: bytes) -> None:
    answer = json.loads(reply)["answer"]
    assert re.sub(r"\D", "", answer or "") == PHONE, f"{source} answered {answer!r}"
    print(f"{source}: {answer}")


def ask_server(photo: Path) -> bytes:
    server = subprocess.Popen([SIGNQA, "serve", "--port", str(PORT), "--store", "served"])
    try:
        deadline = time.monotonic() + 180
        while not is_ready():
            assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
            time.sleep(0.5)
        assert b"<html" in fetch("/"), "the page is missing"
        subprocess.check_output([SIGNQA, "loadtest", f"http://127.0.0.1:{PORT}", *SHORT_LOAD])
        body = {"question": QUESTION, "image": base64.b64encode(photo.read_bytes()).decode()}
        return fetch("/v1/answer", json.dumps(body).encode())
    finally:
        server.terminate()
        server.wait(90)


def is_ready() -> bool:
    try:
        fetch("/readyz")
    except OSError:
        return False
    return True


def fetch(route: str, body: bytes | None = None) -> bytes:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{PORT}{route}", body, headers)
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(request, timeout=60) as response:
        return response.read()


def main() -> None:
    photo = Path(sys.argv[1]).resolve()
    assert importlib.util.find_spec("torch") is None, "the base install brought torch"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # A user's own modules must not stand in for ours.
        Path("serving").mkdir()
        for decoy in ("serving/__init__.py", "export.py"):
            Path(decoy).write_text("raise SystemExit('imported from the working folder')")
        subprocess.check_output([SIGNQA, "--help"])
        ask = [SIGNQA, "ask", photo, QUESTION, "--json", "--store", "asked"]
        check_answer("signqa ask", subprocess.check_output(ask))
        subprocess.check_output([SIGNQA, "precompute", photo, "--store", "corpus"])
        found = subprocess.check_output([SIGNQA, "search", "pho bo", "--store", "corpus"])
        assert photo.name.encode() in found, "the search missed the photo"
        check_answer("signqa serve", ask_server(photo))


if __name__ == "__main__":
    main()
