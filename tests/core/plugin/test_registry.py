import pytest

from nearkin import InputError, PluginError
from nearkin.plugin.registry import Registry

PLUGIN = """
from nearkin import Embedder, hookimpl
class Mine(Embedder):
    name = {!r}
@hookimpl
def embedders():
    return [Mine]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip would."""

    def install(package, source):
        (tmp_path / f"{package}.py").write_text(source)
        info = tmp_path / f"{package}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[nearkin]\n{package} = {package}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_an_installed_package_adds_its_method(install):
    install("stranger", PLUGIN.format("mine"))
    methods = Registry().embedders
    assert (methods["mine"].__name__, methods.packages["mine"]) == ("Mine", "stranger 1.2")


@pytest.mark.parametrize(
    "source",
    ["import no_such_library", PLUGIN.format("x").replace("def embedders", "def embeders")],
)
def test_a_plugin_that_fails_to_load_is_named_and_the_rest_work(install, source):
    package = f"broken{len(source)}"
    install(package, source)
    methods = Registry().embedders
    assert methods["spectral"].name == "spectral"
    with pytest.raises(InputError, match=f"{package} 1.2 failed to load"):
        methods["x"]


def test_a_name_registered_twice_is_refused_naming_both_packages(install):
    install("copycat", PLUGIN.format("spectral"))
    with pytest.raises(PluginError, match=r"(?=.*copycat 1\.2)(?=.*nearkin \d)"):
        Registry().embedders["spectral"]
