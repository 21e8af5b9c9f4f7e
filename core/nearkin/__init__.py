"""nearkin: from a log of interactions to recommendations.

These are the public names. Each is imported on first use, which keeps `nearkin --help` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearkin.api import embed as embed
    from nearkin.api import load as load
    from nearkin.api import read as read
    from nearkin.api import save as save
    from nearkin.api import train as train
    from nearkin.arrays import Floats as Floats
    from nearkin.arrays import Mask as Mask
    from nearkin.arrays import Rows as Rows
    from nearkin.data.catalog import Catalog as Catalog
    from nearkin.data.graph import Graph as Graph
    from nearkin.data.interactions import Interactions as Interactions
    from nearkin.data.read_options import ReadOptions as ReadOptions
    from nearkin.data.vocabulary import Vocabulary as Vocabulary
    from nearkin.data.weighting import Scale as Scale
    from nearkin.data.weighting import Weighting as Weighting
    from nearkin.errors import InputError as InputError
    from nearkin.errors import NearkinError as NearkinError
    from nearkin.errors import NotFoundError as NotFoundError
    from nearkin.errors import PluginError as PluginError
    from nearkin.errors import StoreError as StoreError
    from nearkin.machine import require_memory as require_memory
    from nearkin.manifest import Manifest as Manifest
    from nearkin.model import Model as Model
    from nearkin.nodes.vectors import NodeVectors as NodeVectors
    from nearkin.options import option as option
    from nearkin.plugin.candidates import Candidates as Candidates
    from nearkin.plugin.hooks import hookimpl as hookimpl
    from nearkin.plugin.ranks import Ranks as Ranks
    from nearkin.plugin.ranks import Spread as Spread
    from nearkin.plugin.roles import Cost as Cost
    from nearkin.plugin.roles import Embedder as Embedder
    from nearkin.plugin.roles import Index as Index
    from nearkin.plugin.roles import Searcher as Searcher
    from nearkin.plugin.roles import Transform as Transform
    from nearkin.plugin.run import Checkpoint as Checkpoint
    from nearkin.plugin.run import Progress as Progress
    from nearkin.plugin.run import Run as Run
    from nearkin.plugin.source import Reading as Reading
    from nearkin.plugin.source import Source as Source
    from nearkin.plugin.validation import Validation as Validation
    from nearkin.ranking.filters import All as All
    from nearkin.ranking.filters import AnyOf as AnyOf
    from nearkin.ranking.filters import Equal as Equal
    from nearkin.ranking.filters import Not as Not
    from nearkin.ranking.filters import OneOf as OneOf
    from nearkin.ranking.filters import Range as Range
    from nearkin.ranking.request import Cap as Cap
    from nearkin.ranking.request import Recommendations as Recommendations
    from nearkin.scoring.embedding import Embedding as Embedding
    from nearkin.scoring.embedding import WarmStart as WarmStart
    from nearkin.scoring.history import FoldIn as FoldIn
    from nearkin.scoring.history import Neighbours as Neighbours
    from nearkin.scoring.mlp import Mlp as Mlp

_NAMES_BY_MODULE = {
    "api": ("embed", "load", "read", "save", "train"),
    "arrays": ("Floats", "Mask", "Rows"),
    "data.catalog": ("Catalog",),
    "data.graph": ("Graph",),
    "data.interactions": ("Interactions",),
    "data.read_options": ("ReadOptions",),
    "data.vocabulary": ("Vocabulary",),
    "data.weighting": ("Scale", "Weighting"),
    "errors": ("InputError", "NearkinError", "NotFoundError", "PluginError", "StoreError"),
    "machine": ("require_memory",),
    "manifest": ("Manifest",),
    "model": ("Model",),
    "nodes.vectors": ("NodeVectors",),
    "options": ("option",),
    "plugin.hooks": ("hookimpl",),
    "plugin.roles": ("Cost", "Embedder", "Index", "Searcher", "Transform"),
    "plugin.run": ("Checkpoint", "Progress", "Run"),
    "plugin.source": ("Reading", "Source"),
    "ranking.filters": ("All", "AnyOf", "Equal", "Not", "OneOf", "Range"),
    "ranking.request": ("Cap", "Recommendations"),
    "plugin.ranks": ("Ranks", "Spread"),
    "plugin.candidates": ("Candidates",),
    "scoring.embedding": ("Embedding", "WarmStart"),
    "scoring.history": ("FoldIn", "Neighbours"),
    "scoring.mlp": ("Mlp",),
    "plugin.validation": ("Validation",),
}

__all__ = [name for names in _NAMES_BY_MODULE.values() for name in names]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
