"""Zeroconf announcements. Multicast stays inside a network namespace of the test's own."""

import json
import subprocess
import sys
import threading

import pytest

from edgeid.net.mdns import announce_services
from tests.support.processes import require_programs

BROWSER_SCRIPT = """
import json, queue, subprocess
from zeroconf import ServiceBrowser, Zeroconf
from edgeid.config.settings import SatelliteSettings
from edgeid.net import mdns
from edgeid.wyoming.proxy import serve_proxy

def configure_network(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)

configure_network(
    "link set lo up", "link add lan type veth peer name bridge0", "link set lan up",
    "link set bridge0 up", "addr add 192.0.2.7/24 dev lan", "addr add 172.17.0.1/16 dev bridge0",
)
mdns._ADDRESS_POLL_SECONDS = 0.05
changes, browser = queue.Queue(), Zeroconf(interfaces=["192.0.2.7"])
ServiceBrowser(browser, "_wyoming._tcp.local.", [lambda **change: changes.put(change)])
settings = SatelliteSettings("tcp://127.0.0.1:10300", {"hall": 10301}, "0.0.0.0")
with serve_proxy(settings, None, "kitchen"):
    configure_network("route add default dev lan")  # the network comes up after the daemon
    info = browser.get_service_info("_wyoming._tcp.local.", changes.get(timeout=20)["name"])
while changes.get(timeout=20)["state_change"].name != "Removed":
    pass
print(json.dumps([info.name, info.parsed_addresses(), info.port, info.decoded_properties]))
"""


def test_proxy_announces_default_route_address_and_withdraws_it():
    require_programs("unshare", "ip")
    unshare = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    output = subprocess.check_output([*unshare, sys.executable, "-c", BROWSER_SCRIPT], timeout=60)
    expected_name = "edgeid-kitchen-hall-10301._wyoming._tcp.local."
    assert json.loads(output) == [expected_name, ["192.0.2.7"], 10301, {}]


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2", "::1"])
def test_loopback_address_is_not_announced(address):
    previous_threads = set(threading.enumerate())
    with announce_services("_wyoming._tcp.local.", {"hall": 10301}, address):
        assert set(threading.enumerate()) <= previous_threads
