"""Measures Consign against the fastest tool for each job, and prints Markdown tables."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import connectors
import data
import databases
import editor
import events
import extremes
import feeds
import jobs
import lakes
import latency
import packing
import polars as pl
import replication
import servers
import verification
from common import CONSIGN, PEER, ROOT, TOOLS, data_source, execute, outputs, run, same_bytes, same_rows
from measure import Bench, Command, Contest


def tables(bench: Bench) -> Iterator[Contest]:
    def against_polars(name: str, job: jobs.Job, task: str, source: str, target: float | None) -> Contest:
        theirs = [*PEER, task, source, "out/rows"]
        return Contest(
            name, run(bench, "job", job), "Polars", theirs, target, same_rows if task == "json" else same_bytes
        )

    source = "orders.csv"
    data.orders(bench.folder / source, data.NOTES)
    yield against_polars("Typed CSV to text", jobs.to_text(source), "text", source, 3)
    yield against_polars(
        "Typed CSV to JSON lines", jobs.typed(source, {"outputFormat": "JSON_FILE"}), "json", source, 3
    )
    yield against_polars("Typed CSV to TA-JSON", jobs.to_ta_json(source), "json", source, 2.5)
    bench.run([*PEER, "parquet", source, "orders.parquet"])
    job = jobs.cdm("orders.parquet", inputFormat="PARQUET_FILE")
    yield against_polars("Parquet to CSV", job, "csv", "orders.parquet", 2.5)


def shapes(bench: Bench) -> Iterator[Contest]:
    def against_polars(name: str, job: jobs.Job, task: str, target: float | None = None) -> Contest:
        return Contest(
            name, run(bench, "job", job), "Polars", [*PEER, task, "shape.csv", "out/rows"], target, same_bytes
        )

    source = bench.folder / "shape.csv"
    data.wide(source)
    columns = [{"index": n, "type": "string" if n % 2 else "long"} for n in range(data.WIDE_COLUMNS)]
    yield against_polars("200 columns to text", jobs.to_text(source.name, column=columns), "wide")
    data.orders(source, data.QUOTED_NOTES)
    yield against_polars("Heavily quoted CSV to CSV", jobs.typed(source.name, {}), "csv", 2.5)
    data.gbk_orders(source)
    yield against_polars("GBK CSV to UTF-8 text", jobs.to_text(source.name, encoding="GBK"), "gbk")


def ftp(bench: Bench) -> Iterator[Contest]:
    folder = bench.folder
    with servers.vsftpd(TOOLS, folder) as port:
        data_source(bench, type="ftp", port=port, username="anonymous")

        def lftp(script: str) -> list[str]:
            return [
                str(TOOLS / "usr/bin/lftp"),
                "--norc",
                "-c",
                f"set ftp:ssl-allow no; open 127.0.0.1:{port}; {script}",
            ]

        data.orders(folder / "orders.csv", data.NOTES)
        data.gzip_parts(folder / "orders.csv", folder / "parts", 8)
        target = {"fieldSeparator": "\t"}
        job = jobs.typed(f"{folder}/parts", target, link="server", fromCompression="GZIP")
        steps = [
            lftp("mirror -P 4 parts out/parts"),
            [*PEER, "text", "out/parts/*.gz", "out/rows"],
            ["rm", "-r", "out/parts"],
        ]
        theirs = ["sh", "-c", " && ".join(map(shlex.join, steps))]
        yield Contest(
            "8 gzip files on FTP to text", run(bench, "job", job), "lftp, then Polars", theirs, 1.5, same_bytes
        )

        data.random_files(folder / "large", 1, 1 << 30)
        ours = run(bench, "job", jobs.copy(f"{folder}/large", "server"))
        yield Contest("1 GiB over FTP", ours, "lftp", lftp("get large/0.bin -o out/"), 1 / 1.1, same_bytes)

        data.random_files(folder / "small", 2000, 4096)
        ours = execute(bench, "job", jobs.copy(f"{folder}/small", "server"))
        yield Contest(
            "2,000 files of 4 KiB over FTP", ours, "lftp", lftp("mirror -P 4 small out"), 1 / 1.25, same_bytes
        )


def sftp(bench: Bench) -> Iterator[Contest]:
    folder = bench.folder
    data.random_files(folder / "large", 1, 1 << 30)
    with servers.openssh(TOOLS, folder) as (port, user, host_key):
        data_source(bench, type="sftp", port=port, username=user, hostKey=host_key, privateKey={"file": "id"})
        options = ["-q", "-F", "none", "-i", "id", "-o", "UserKnownHostsFile=known_hosts", "-P", str(port)]
        client = [str(TOOLS / "usr/bin/sftp"), "-S", str(TOOLS / "usr/bin/ssh"), *options]
        ours = run(bench, "job", jobs.copy(f"{folder}/large", "server"))
        yield Contest(
            "1 GiB over SFTP", ours, "sftp", [*client, f"{user}@127.0.0.1:large/0.bin", "out/"], 1 / 1.1, same_bytes
        )


def start_up(bench: Bench) -> Iterator[Contest]:
    folder = bench.folder

    def file_job(number: int) -> jobs.Job:
        return jobs.datax({"path": [f"/in/{number}/*.csv"]}, {"path": f"/out/{number}", "fieldDelimiter": "|"})

    def checking(name: str, subfolder: str, make: Callable[[int], jobs.Job], *flags: str) -> Contest:
        (folder / subfolder).mkdir()
        files = [f"{subfolder}/{number}.json" for number in range(1000)]
        for number, file in enumerate(files):
            (folder / file).write_text(json.dumps(make(number), indent=2))
        peer = Path(sys.executable).with_name("check-jsonschema")
        theirs: Command = [peer, "--schemafile", ROOT / "schemas/datax.json", *files]
        return Contest(name, [CONSIGN, "check", subfolder, *flags], peer.name, theirs, 10, outputs)

    yield checking("`check` on 1,000 jobs", "jobs", file_job)
    yield checking("`check` on 1,000 table jobs with SQL", "table-jobs", jobs.with_sql, "--deny-warnings")
    data.orders(folder / "ten.csv", data.NOTES, rows=10)
    ours = run(bench, "job", jobs.to_text("ten.csv"))
    # The system's own, which no site packages slow down.
    python = [shutil.which("python3", path="/usr/bin") or sys.executable, "-c", "pass"]
    yield Contest("`run` on 10 rows", ours, "`python3 -c pass`", python, 0.5, lambda _: None)


def scaling(bench: Bench) -> Iterator[str]:
    """Consign alone, on an input and on ten times as much."""

    def row(name: str, make: Callable[[int], Command]) -> str:
        usages = [bench.run(make(times), memory=True) for times in (1, 10)]
        return f"| {name} | " + " | ".join(f"{it.seconds:.2f} s, {it.peak_mib:.0f} MiB" for it in usages) + " |"

    def text(times: int) -> Command:
        data.orders(bench.folder / "rows.csv", data.NOTES, rows=times * data.ROWS)
        return execute(bench, "job", jobs.to_text("rows.csv"))

    def partitions(times: int) -> Command:
        data.orders(bench.folder / "rows.csv", data.NOTES, rows=times * data.ROWS)
        return execute(bench, "job", jobs.typed("rows.csv", lakes.DAYS))

    def binary(times: int) -> Command:
        (bench.folder / "rows.csv").unlink(missing_ok=True)
        (bench.folder / "sparse").touch()
        os.truncate(bench.folder / "sparse", times << 30)
        return execute(bench, "job", jobs.copy(f"{bench.folder}/sparse", "server"))

    def listing(times: int) -> Command:
        data.random_files(bench.folder / "many", times * 10_000, 4)
        return [CONSIGN, "compile", run(bench, "job", jobs.to_text("many"))[2], "-o", "out/manifest.json"]

    yield row("Executor: typed CSV to text, 5 million rows", text)
    yield row("Executor: the same into a partition for each day", partitions)
    with servers.vsftpd(TOOLS, bench.folder) as port:
        data_source(bench, type="ftp", port=port, username="anonymous")
        yield row("Executor: 1 GiB over FTP", binary)
    yield row("`compile`: 10,000 files", listing)


def main() -> None:
    files = (tables, shapes, packing.json_lines, packing.packing, ftp, sftp, latency.latency, start_up)
    groups = (
        *files,
        databases.databases,
        databases.distant_databases,
        events.events,
        events.event_tables,
        lakes.lakes,
        lakes.hive,
        feeds.feeds,
        verification.verify,
        replication.replication,
        connectors.connectors,
    )
    contests: dict[str, Callable[[Bench], Iterator[Contest | str]]] = {group.__name__: group for group in groups}
    growing = (scaling, databases.database_scaling, extremes.extremes, editor.editor)
    growths = {group.__name__: group for group in growing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=[*contests, *growths], help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tmpfs", default="/dev/shm", help="needs 11 GiB for `scaling`, else 4")
    options = parser.parse_args()
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, [*TOOLS.glob("usr/lib/*-gnu"), *TOOLS.glob("lib/*-gnu")]))
    version = subprocess.run([CONSIGN, "--version"], check=True, capture_output=True, text=True).stdout.strip()
    print(f"{version}, Polars {pl.__version__}, {pl.thread_pool_size()} threads, median of {options.rounds} rounds\n")
    print("| Job | Consign | Peer | Times as fast | Target |\n|---|---|---|---|---|")
    for group in options.groups:
        bench = Bench(Path(tempfile.mkdtemp(prefix="consign-bench-", dir=options.tmpfs)), TOOLS, options.rounds)
        try:
            if group in growths:
                print("\n| Job | As named | Ten times the input |\n|---|---|---|")
            for row in growths[group](bench) if group in growths else contests[group](bench):
                print(row if isinstance(row, str) else bench.compare(row), flush=True)
        finally:
            shutil.rmtree(bench.folder)


if __name__ == "__main__":
    main()
