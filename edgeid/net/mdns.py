"""Announces services on the local network by zeroconf. Only this module imports zeroconf."""

import logging
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address

log = logging.getLogger(__name__)

_ADDRESS_POLL_SECONDS = 10  # the network may come up late, and DHCP may change the address
_MAX_NAME_LENGTH = 53  # a DNS label has 63 bytes; the rest is for the port and a conflict suffix
# Destinations that only select a route: mDNS's group, and an IPv6 documentation address.
_ROUTE_TARGETS = {4: (socket.AF_INET, "224.0.0.251"), 6: (socket.AF_INET6, "2001:db8::1")}


@contextmanager
def announce_services(
    service_type: str, ports: Mapping[str, int], bound_address: str
) -> Iterator[None]:
    """Announce `ports`, by ASCII instance name, unless `bound_address` is a loopback address."""
    if ip_address(bound_address).is_loopback:
        yield
        return
    stopping = threading.Event()
    arguments = service_type, ports, bound_address, stopping
    thread = threading.Thread(target=_run_announcer, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()  # until the services are withdrawn, so that a reload can reuse their names


def _run_announcer(
    service_type: str, ports: Mapping[str, int], bound_address: str, stopping: threading.Event
) -> None:
    announced_address = None
    with ExitStack() as stack:
        while not stopping.is_set():
            if (address := _find_local_address(bound_address)) != announced_address:
                stack.close()
                announced_address = address
                if address:
                    _register_services(service_type, ports, address, stack, stopping)
            stopping.wait(_ADDRESS_POLL_SECONDS)


def _register_services(
    service_type: str,
    ports: Mapping[str, int],
    address: str,
    stack: ExitStack,
    stopping: threading.Event,
) -> None:
    """Register the services until `stack` closes. A failure is only logged."""
    from zeroconf import Error, ServiceInfo, Zeroconf

    try:
        responder = stack.enter_context(Zeroconf(interfaces=[address]))
        for name, port in ports.items():
            if stopping.is_set():  # each registration takes about 2 s
                return
            full_name = f"{name[:_MAX_NAME_LENGTH]}-{port}.{service_type}"
            info = ServiceInfo(service_type, full_name, port, parsed_addresses=[address])
            responder.register_service(info, allow_name_change=True)
    except (Error, OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        log.warning("cannot announce %s by zeroconf (%s); add its ports by hand", address, cause)


def _find_local_address(bound_address: str) -> str | None:
    """Return the address that peers can reach, or None if there is no network.

    A wildcard becomes the address of the default route, so not that of a container bridge.
    """
    if not (parsed_address := ip_address(bound_address)).is_unspecified:
        return bound_address
    family, target = _ROUTE_TARGETS[parsed_address.version]
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((target, 5353))  # sends nothing
            address: str = probe.getsockname()[0]
    except OSError:
        return None
    return None if ip_address(address).is_loopback else address
