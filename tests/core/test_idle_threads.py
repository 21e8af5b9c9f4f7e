"""The libraries' own reports of how long their idle threads spin."""

import os
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there is the OpenMP GNU's")
VARIABLES = "GOMP_SPINCOUNT", "OMP_WAIT_POLICY"


def spin_count(**given):
    inherited = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    environment = inherited | {"OMP_DISPLAY_ENV": "verbose"} | given
    command = [sys.executable, "-c", "import nearkin; import faiss"]
    report = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return int(re.search(r"GOMP_SPINCOUNT = '(\d+)'", report.stderr)[1])


def test_importing_nearkin_shortens_the_spinning_of_openmp():
    assert 0 < spin_count() <= 10_000


def test_a_users_own_wait_policy_stays():
    assert spin_count(OMP_WAIT_POLICY="active") > 1_000_000
