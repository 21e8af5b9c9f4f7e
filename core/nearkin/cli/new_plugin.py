"""The command `nearkin new-plugin`, which writes a starter package from `new_plugin_files/`."""

import re
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from nearkin.errors import InputError
from nearkin.plugin.registry import Registry

# The new class must not shadow a name that the template uses, or a keyword.
_RESERVED_NAMES = "Embedder", "Embedding", "Graph", "Run", "None", "True", "False"


def new_plugin(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The method's name, such as my-svd.")],
) -> None:
    """Write the package nearkin-NAME here: a working method to start from, and its test."""
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise InputError(
            f"{name!r} cannot be a method's name. Use small letters, digits and single hyphens, "
            "starting with a letter."
        )
    folder = Path(f"nearkin-{name}")
    module = f"nearkin_{name.replace('-', '_')}"
    if name in Registry().embedders.packages or find_spec(module):
        raise InputError(f"An installed package has the name {name} already. Choose another.")
    class_name = name.title().replace("-", "")
    if class_name in _RESERVED_NAMES:
        class_name += "Method"
    names = {"name": name, "module": module, "cls": class_name}
    try:
        folder.mkdir()
        for template in files("nearkin.cli").joinpath("new_plugin_files").iterdir():
            text = Template(template.read_text("utf-8")).substitute(names)
            path = folder / template.name.removesuffix(".txt").replace("MODULE", module)
            path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot create {folder}: {error.strerror}. Try another name or folder."
        ) from None
    print(
        f"Wrote {folder}. Put your method in {folder / module}.py, and then:\n"
        f"  pip install -e ./{folder} pytest\n"
        f"  pytest {folder}\n"
        f"  nearkin evaluate YOUR_LOG.csv --method {name} --method auto"
    )
