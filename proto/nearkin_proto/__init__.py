"""nearkin's gRPC interface: the `.proto` files, their stubs, and a client."""

from nearkin_proto.client import Client

__all__ = ["Client"]
