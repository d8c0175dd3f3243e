"""Runs a Consign manifest as shards on a Spark cluster, then commits it.

    spark-submit spark_shards.py plan.json --shards 8 --report report.json

Every node needs consign-exec and the secrets that the manifest names. Spark retries a shard that fails, and the
retry reuses the parts that were finished.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from pyspark import SparkContext


def stage(program: str, manifest: bytes, shard: int, shards: int) -> None:
    command = [program, "-", "--shard", f"{shard}/{shards}"]
    done = subprocess.run(command, input=manifest, stderr=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"shard {shard} exited with {done.returncode}:\n{done.stderr.decode(errors='replace')}")


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs a Consign manifest as shards on Spark, then commits it.")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--shards", type=int, help="default: Spark's parallelism")
    parser.add_argument("--report", help="where the commit writes the report of the whole job")
    parser.add_argument("--program", default="consign-exec", help="the executor's path on every node")
    options = parser.parse_args()
    program: str = options.program
    manifest: bytes = options.manifest.read_bytes()

    with SparkContext(appName=f"consign {options.manifest.name}") as spark:
        shards: int = options.shards or spark.defaultParallelism
        shared = spark.broadcast(manifest)
        spark.parallelize(range(shards), shards).foreach(lambda shard: stage(program, shared.value, shard, shards))

    report = ["--report", options.report] if options.report else []
    return subprocess.run([program, "-", "--commit", *report], input=manifest, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
