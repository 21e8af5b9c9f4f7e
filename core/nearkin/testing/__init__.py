"""Tests that a plugin's own inherit, under pytest.

class TestMine(EmbedderTests):
    method = Mine(epochs=5)  # with options that keep it quick
"""

from nearkin.testing.embedders import EmbedderTests
from nearkin.testing.logs import planted
from nearkin.testing.others import IndexTests, SourceTests, TransformTests

__all__ = ["EmbedderTests", "IndexTests", "SourceTests", "TransformTests", "planted"]
