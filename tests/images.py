"""Processes that lack the libraries which the Dockerfile leaves out of its serving target."""

import os
import re
from pathlib import Path

DOCKERFILE = (Path(__file__).parents[1] / "Dockerfile").read_text()
HIDING = """from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in {} else find(name, *rest)
"""


def serving_path(folder):
    """A value of PYTHONPATH with which a new process cannot import them."""
    left_out = re.search(r'FOR_TRAINING="(.*)"', DOCKERFILE)[1]
    (folder / "sitecustomize.py").write_text(HIDING.format(left_out.replace("-", "_").split()))
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
