"""The nearkin server."""
