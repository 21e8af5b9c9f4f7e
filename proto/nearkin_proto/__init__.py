"""The gRPC interface of nearkin, and its Python client."""
