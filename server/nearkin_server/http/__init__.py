"""The HTTP port: the RPCs as JSON, their OpenAPI description, health and metrics."""
