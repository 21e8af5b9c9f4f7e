"""The handlers: message in, message out, whatever the transport."""
