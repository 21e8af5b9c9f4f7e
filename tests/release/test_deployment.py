"""The compose file and the dependencies' ranges avoid what is known to fail."""

import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def test_each_published_port_is_fixed_and_has_one_container():
    published = []
    for service in SERVICES.values():
        copies = service.get("deploy", {}).get("replicas", 1)
        published += [port.rpartition(":")[0] for port in service.get("ports", [])] * copies
    assert sorted(published) == [f"127.0.0.1:{port}" for port in (50051, 50052, 8080, 8081)]


def test_the_buckets_grpc_port_asks_for_a_key():
    bucket = SERVICES["bucket"]
    assert Version(bucket["image"].rpartition(":")[2]) >= Version("4.46")
    assert bucket["environment"]["WEED_JWT_FILER_SIGNING_KEY"]


def test_the_probe_of_postgresql_names_a_role_that_exists():
    postgres = SERVICES["postgres"]
    probe = postgres["healthcheck"]["test"]
    assert probe[probe.index("--username") + 1] == postgres["environment"]["POSTGRES_USER"]


@pytest.mark.parametrize(("name", "release"), [("sqlalchemy", "2.0.10"), ("pyjwt", "2.10.0")])
def test_a_release_that_fails_our_calls_cannot_be_installed(name, release):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [Requirement(line) for line in project["dependencies"]]
    allowed = {requirement.name: requirement.specifier for requirement in requirements}
    assert release not in allowed[name]
