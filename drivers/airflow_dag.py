"""An Airflow 3 DAG that compiles a Consign job for the run's logical date, stages it in shards and commits.

Every worker needs both Consign binaries, the job's secrets, and the folder CONSIGN_PLANS.
"""

import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import dag, get_current_context, task

JOB = Path(os.environ.get("CONSIGN_JOB", "/etc/consign/orders.json"))
PLANS = Path(os.environ.get("CONSIGN_PLANS", "/var/lib/consign"))
SHARDS = int(os.environ.get("CONSIGN_SHARDS", "4"))
ZONE = "Asia/Shanghai"


@task
def compile_job() -> str:
    context = get_current_context()
    # A run that was started by hand may have no logical date.
    time = (context.get("logical_date") or context["dag_run"].run_after).astimezone(ZoneInfo(ZONE))
    manifest = PLANS / f"{JOB.stem}-{time:%Y%m%dT%H%M%S}.json"
    when = ["--scheduled-at", f"{time:%Y-%m-%d %H:%M:%S}", "--timezone", ZONE]
    subprocess.run(["consign", "compile", str(JOB), *when, "-o", str(manifest)], check=True)
    return str(manifest)


@task
def stage(manifest: str, shard: int) -> None:
    subprocess.run(["consign-exec", manifest, "--shard", f"{shard}/{SHARDS}"], check=True)


@task
def commit(manifest: str) -> None:
    report = Path(manifest).with_suffix(".report.json")
    subprocess.run(["consign-exec", manifest, "--commit", "--report", str(report)], check=True)


@dag(schedule="@daily", start_date=datetime(2024, 1, 1, tzinfo=UTC), catchup=False, default_args={"retries": 2})
def consign() -> None:
    # Airflow passes a placeholder here, and the path itself when the tasks run.
    manifest: Any = compile_job()
    stage.partial(manifest=manifest).expand(shard=list(range(SHARDS))) >> commit(manifest)


consign()
