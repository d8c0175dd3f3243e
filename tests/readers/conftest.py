import json
import os
import subprocess
from pathlib import Path

import pytest

CONSIGN = Path(os.environ.get("CONSIGN_BIN", Path(__file__).resolve().parents[2] / "target/debug")) / "consign"


@pytest.fixture
def run(tmp_path):
    """Runs a job in the test's folder, and returns what it said."""

    def run(job, exits=0):
        name = "job.yaml" if "from" in job else "job.json"
        (tmp_path / name).write_text(json.dumps(job))
        done = subprocess.run([CONSIGN, "run", name], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == exits, done.stderr
        return done.stderr

    return run
