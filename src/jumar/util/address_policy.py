"""Decides which IP addresses may be connected to. The sandbox's proxy and WebFetch share these checks."""

from collections.abc import Mapping

from jumar.util import network
from jumar.util.errors import AccessDenied
from jumar.util.network import GrantScope, HostGate, HostResolver, Unreachable, UpstreamProxy


def check_address(host: str, address: str, reach: GrantScope) -> None:
    """Raise `AccessDenied` unless a grant of this reach for the host covers the address."""
    kind = network.address_kind(address)
    name_suffices = kind == "private" or host == address or (host, kind) == ("localhost", "loopback")
    if kind == "public" or (name_suffices and reach == "named"):
        return
    fix = f"the rule {network.host_rule(host)}"
    if not name_suffices:
        fix = f"that address in the URL and the rule {network.host_rule(address)}"
    where = "is not a public address" if host == address else f"is at the {kind} address {address}"
    raise AccessDenied(f"{host} {where}, so reaching it takes {fix}.")


async def checked_addresses(
    gate: HostGate, host: str, port: int, resolve: HostResolver = network.resolve_host
) -> list[str]:
    """The checked addresses of a host, in order. Connect to these: a second look-up may give others.

    Raises `AccessDenied`, `Unreachable` if the name has no address, and `ValueError` if it is invalid.
    """
    host = network.normalize_host(host)
    # A look-up reveals the name to whoever runs its DNS zone, so it waits for the gate too.
    reach = await gate(host, port)
    found = await resolve_addresses(host, resolve)
    for address in found:
        check_address(host, address, reach)
    return found


async def resolve_addresses(host: str, resolve: HostResolver) -> list[str]:
    """The addresses of a host, unchecked. IPv4 comes first, as a broken IPv6 route tends to hang."""
    if network.is_address(host):
        return [host]
    try:
        found = await resolve(host)
    except OSError as error:
        reason = network.describe_os_error(error)
        raise Unreachable(f"The name {host} cannot be looked up: {reason}.") from None
    if not found:
        raise Unreachable(f"The name {host} has no address.")
    return sorted(dict.fromkeys(found), key=lambda address: ":" in address)


async def choose_route(
    gate: HostGate, environ: Mapping[str, str], scheme: str, host: str, port: int, resolve: HostResolver
) -> list[str] | UpstreamProxy:
    """The checked addresses of a normalised host, or the user's proxy, which resolves the name itself."""
    try:
        found = await checked_addresses(gate, host, port, resolve)
    except Unreachable:
        # Behind a proxy, often only the proxy can look up outside names.
        if upstream := network.proxy_for(environ, scheme, host, port):
            return upstream
        raise
    return network.proxy_for(environ, scheme, host, port) or found
