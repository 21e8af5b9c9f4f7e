from nearkin_svd import Svd

from nearkin.testing import EmbedderTests


class TestSvd(EmbedderTests):
    method = Svd()
