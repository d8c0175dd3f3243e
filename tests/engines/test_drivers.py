"""The Spark and Airflow drivers, run for real on loopback. Their output must equal a single run's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARIES = ROOT / "target/debug"
TOOLS = Path(sys.executable).parent
FILES, ROWS = 8, 20_000

# Stands in for consign-exec, and kills shard 1 the first time that it has finished a part.
SABOTEUR = """#!{python}
import subprocess, sys
from pathlib import Path

first_try = "1/2" in sys.argv and not Path("{folder}/killed").exists()
shard = subprocess.Popen(["{program}", *sys.argv[1:], "--verbose"], stderr=subprocess.PIPE if first_try else None)
if first_try:
    next(line for line in shard.stderr if b"staged" in line)
    shard.kill()
    Path("{folder}/killed").write_text(str(shard.wait()))
sys.exit(shard.wait() and 1)
"""


def call(*command, cwd, **variables):
    path = os.pathsep.join([str(BINARIES), str(TOOLS), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, **variables}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]


def output(folder):
    return {path.name: path.read_bytes() for path in (folder / "out").iterdir()}


@pytest.fixture
def expected(tmp_path):
    """Writes a job and its input, and returns what a single run makes of them."""
    source = tmp_path / "in/20240301"
    source.mkdir(parents=True)
    for file in range(FILES):
        (source / f"{file}.csv").write_text("".join(f"{file},{row},order {row}\n" for row in range(ROWS)))
    job = {
        "from": {"inputDirectory": f"{tmp_path}/in/${{bizdate}}"},
        "to": {"outputDirectory": f"{tmp_path}/out", "fieldSeparator": "|", "markerFile": "done"},
        # Slow enough to be killed midway.
        "settings": {"numExtractors": 1, "mbps": 1},
    }
    (tmp_path / "orders.yaml").write_text(json.dumps(job))
    when = ["--scheduled-at", "2024-03-02 08:00:00", "--timezone", "Asia/Shanghai"]
    call("consign", "compile", "orders.yaml", *when, "-o", "plan.json", cwd=tmp_path)
    call("consign-exec", "plan.json", cwd=tmp_path)
    files = output(tmp_path)
    assert len(files) == FILES + 1
    shutil.rmtree(tmp_path / "out")
    return files


def test_spark_survives_a_killed_shard(tmp_path, expected):
    saboteur = tmp_path / "saboteur"
    saboteur.write_text(SABOTEUR.format(python=sys.executable, folder=tmp_path, program=BINARIES / "consign-exec"))
    saboteur.chmod(0o755)
    cluster = ["--master", "local-cluster[2,1,1024]", "--conf", "spark.ui.enabled=false"]
    driver = [ROOT / "drivers/spark_shards.py", "plan.json", "--shards", "2", "--report", "report.json"]
    loopback = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost", "PYSPARK_PYTHON": sys.executable}
    call("spark-submit", *cluster, *driver, "--program", saboteur, cwd=tmp_path, **loopback)

    assert (tmp_path / "killed").read_text() == "-9"
    assert output(tmp_path) == expected
    assert json.loads((tmp_path / "report.json").read_text())["records"]["written"] == FILES * ROWS


def test_airflow_compiles_for_the_logical_date(tmp_path, expected):
    (tmp_path / "dags").mkdir()
    shutil.copy(ROOT / "drivers/airflow_dag.py", tmp_path / "dags")
    settings = {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "CONSIGN_JOB": str(tmp_path / "orders.yaml"),
        "CONSIGN_PLANS": str(tmp_path),
        "CONSIGN_SHARDS": "3",
    }
    call("airflow", "db", "migrate", cwd=tmp_path, **settings)
    call("airflow", "dags", "test", "consign", "2024-03-02T00:00:00+00:00", cwd=tmp_path, **settings)

    assert output(tmp_path) == expected
    report = json.loads((tmp_path / "orders-20240302T080000.report.json").read_text())
    assert report["records"]["written"] == FILES * ROWS
