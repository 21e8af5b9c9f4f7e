"""Contract tests for plugins. A plugin's own pytest classes inherit them:

class TestMine(EmbedderTests):
    method = Mine(epochs=5)  # with options that keep it quick
"""

from nearkin.testing.embedders import EmbedderTests
from nearkin.testing.logs import planted
from nearkin.testing.others import IndexTests, SourceTests, TransformTests

__all__ = ["EmbedderTests", "IndexTests", "SourceTests", "TransformTests", "planted"]
