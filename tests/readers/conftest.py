import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CONSIGN = Path(os.environ.get("CONSIGN_BIN", Path(__file__).resolve().parents[2] / "target/debug")) / "consign"


@pytest.fixture
def run(tmp_path):
    """Runs a job in the test's folder, and returns what it said."""

    def run(job, *flags, exits=0):
        name = "job.yaml" if "from" in job else "job.json"
        (tmp_path / name).write_text(json.dumps(job))
        done = subprocess.run([CONSIGN, "run", name, *flags], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == exits, done.stderr
        return done.stderr

    return run


# A child starts with the peak of its parent, so a small process stands between pytest and the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


@pytest.fixture
def peak(tmp_path):
    """Runs `consign` in the test's folder, with `job` in `job.yaml`, and returns the most memory it had, in MiB."""

    def peak(*arguments, job=None):
        if job:
            (tmp_path / "job.yaml").write_text(json.dumps(job))
        command = [sys.executable, "-c", MEASURE, CONSIGN, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return int(done.stdout)

    return peak
