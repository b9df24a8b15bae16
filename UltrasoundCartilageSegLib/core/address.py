"""A server's address as people type it."""

from .errors import InputError

DEFAULT_PORT = 18944


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.strip().partition(":")
    if port and not port.strip().isdecimal():
        raise InputError("Write the address as host:port, such as localhost:18944.")
    return host, int(port or DEFAULT_PORT)
