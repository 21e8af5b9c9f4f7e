"""nearkin's gRPC interface: the `.proto` files, their stubs, and two clients."""

from nearkin_proto.async_client import AsyncClient
from nearkin_proto.client import Client
from nearkin_proto.connection import Tls
from nearkin_proto.tokens import user_token

__all__ = ["AsyncClient", "Client", "Tls", "user_token"]
