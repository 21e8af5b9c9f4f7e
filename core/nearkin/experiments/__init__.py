"""Shares of the traffic for versions, and what each share earned."""
