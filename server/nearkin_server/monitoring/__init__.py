"""What an operator watches: Prometheus metrics, health checks, and a log line for each call."""
