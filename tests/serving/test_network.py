"""The embedded server is closed to the outside, in both directions."""

import ipaddress
import re

import pytest


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def test_every_socket_is_on_loopback(server):
    listeners = [(address, port) for _, address, port in server.listeners()]
    assert ("127.0.0.1", server.port) in listeners
    assert [(address, port) for address, port in listeners if not is_loopback(address)] == []


def test_no_connection_leaves_the_machine(server, stored_id, network_trace):
    if network_trace is None:
        pytest.skip("needs strace")
    assert server.ask(image_id=stored_id).status_code == 200
    calls = network_trace.read_text()
    targets = set(re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', calls))
    assert targets, "strace saw none of Ray's own connections"
    # A resolver may listen on loopback, so DNS is told by its port or its socket.
    assert {
        (host, port) for port, host in targets if port == "53" or not is_loopback(host)
    } == set()
    assert "systemd/resolve" not in calls
