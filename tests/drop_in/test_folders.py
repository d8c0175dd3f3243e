"""`run --dry-run` and `probe` on many jobs at once."""

import json
import re
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from worker import PATIENCE, constants, job, numbers, plugin, succeeded, to_files

DAY = ["--bizdate", "20240301"]


def cdm_job(name, folder):
    def side(end, key, value):
        inputs = [{"name": f"{end}JobConfig.{key}", "value": value}]
        return {
            f"{end}-link-name": "disk",
            f"{end}-connector-name": "ftp-connector",
            f"{end}-config-values": {"configs": [{"name": f"{end}JobConfig", "inputs": inputs}]},
        }

    return {"name": name} | side("from", "inputDirectory", folder) | side("to", "outputDirectory", "/out")


@pytest.fixture(autouse=True)
def repository(worker):
    """Jobs that would succeed and jobs that would fail, among files that are not jobs."""
    worker.put("in/20240301/good.csv", "1\n2\n3\n")
    worker.put("bad.csv", "1\nx\n")
    worker.put("jobs/datasources.yaml", {"datasources": {"disk": {"type": "local", "root": ".."}}})
    worker.put("jobs/package.json", {"name": "not a job"})
    worker.put("jobs/README.md", "Not a job.")
    worker.put("jobs/bad.json", job(numbers("bad.csv")))
    worker.put("jobs/export.json", {"jobs": [cdm_job("early", "/in"), cdm_job("late", "/absent")]})
    worker.put("jobs/good.json", job(numbers("in/${bizdate}")))
    worker.put("jobs/more/good.json", job(constants("x", count=5)))
    worker.put("jobs/oracle.json", job(plugin("oraclereader")))


def table(result):
    """The cells after each job's name, from the table that ends the messages."""
    heading, *rows = (re.split(r" {2,}", line.strip()) for line in result.stderr.split("\n\n")[-1].strip().splitlines())
    assert heading[:2] == ["job", "result"], result.stderr
    return {name: cells for name, *cells in rows}


def outcomes(result):
    return {name: cells[0] for name, cells in table(result).items()}


def snapshot(worker):
    return {path: path.is_file() and path.stat().st_mtime_ns for path in worker.folder.rglob("*")}


@pytest.mark.parametrize("flags", [[], ["--jobs", "1"], ["--jobs=8"]], ids=str)
def test_a_dry_run_tells_which_jobs_would_fail_and_changes_nothing(worker, flags):
    before = snapshot(worker)
    result = worker.consign("run", "jobs", "--dry-run", *DAY, *flags)
    assert list(outcomes(result).items()) == [
        ("jobs/bad.json", "failed, exit 4"),
        ("jobs/export.json early", "done"),
        ("jobs/export.json late", "failed, exit 3"),
        ("jobs/good.json", "done"),
        ("jobs/more/good.json", "done"),
        ("jobs/oracle.json", "failed, exit 1"),
    ]
    rows = table(result)
    assert rows["jobs/good.json"][1:3] == ["3", "0"]
    assert "absent" in rows["jobs/export.json late"][-1]
    assert result.returncode == 4
    assert snapshot(worker) == before


@pytest.mark.parametrize("command", [["run", "--dry-run"], ["probe"]], ids=" ".join)
def test_the_line_of_a_job_that_does_not_compile_says_why(worker, command):
    result = worker.consign(*command, "jobs/oracle.json", "jobs/more")
    assert "oraclereader" in table(result)["jobs/oracle.json"][-1]


def test_files_and_folders_may_be_mixed(worker):
    result = succeeded(worker.consign("run", "--dry-run", *DAY, "--", "jobs/good.json", "jobs/more"))
    assert outcomes(result) == {"jobs/good.json": "done", "jobs/more/good.json": "done"}


def test_each_job_has_its_own_report_and_rejects(worker):
    worker.consign("run", "jobs", "--dry-run", *DAY, "--report", "report.json", "--rejects", "rejects.jsonl")
    exits = {path.name: json.loads(path.read_text())["exit"] for path in worker.folder.glob("report.*")}
    assert sorted(exits.values()) == [0, 0, 0, 1, 3, 4]
    assert exits["report.jobs_bad.json.json"] == 4
    assert json.loads((worker.folder / "rejects.jobs_bad.json.jsonl").read_text())["record"] == "x"


@pytest.mark.parametrize(
    "words",
    [
        ["run", "jobs"],
        ["run", "jobs/good.json", "jobs/more/good.json"],
        ["run", "jobs", "--dry-run", "--job", "early"],
        ["run", "jobs", "--dry-run", "--jobs", "0"],
        ["run", "in", "--dry-run"],
        ["probe", "in"],
    ],
    ids=" ".join,
)
def test_wrong_usage_runs_nothing(worker, words):
    before = snapshot(worker)
    assert worker.consign(*words, *DAY).returncode == 2
    assert snapshot(worker) == before


def test_a_probe_tries_both_ends_of_each_job_and_reads_no_data(worker):
    # A port that is bound and not listening refuses every connection.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        login = {"protocol": "ftp", "host": "127.0.0.1", "port": closed.getsockname()[1], "username": "etl"}
        writer = to_files("/out", password="hunter2", **login) | {"name": "ftpwriter"}
        worker.put("jobs/down.json", job(constants("x"), writer))
        before = snapshot(worker)
        result = worker.consign("probe", "jobs", *DAY, "--jobs", "2")
    assert outcomes(result) == {
        "jobs/bad.json": "done",
        "jobs/down.json": "failed, exit 5",
        "jobs/export.json early": "done",
        "jobs/export.json late": "done",
        "jobs/good.json": "done",
        "jobs/more/good.json": "done",
        "jobs/oracle.json": "failed, exit 1",
    }
    assert "`destination` fails at connect" in table(result)["jobs/down.json"][-1]
    assert result.returncode == 5
    assert "hunter2" not in result.stdout + result.stderr
    assert snapshot(worker) == before


@pytest.mark.parametrize("count", [1, 2])
def test_no_more_jobs_run_at_once_than_asked_for(worker, count):
    """The FTP server here is silent until it hangs up, so each probe waits in its first connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        login = {"protocol": "ftp", "host": "127.0.0.1", "port": server.getsockname()[1], "username": "etl"}
        for name in "abc":
            worker.put(
                f"slow/{name}.json", job(constants("x"), to_files("/", password="x", **login) | {"name": "ftpwriter"})
            )
        with ThreadPoolExecutor() as pool:
            probing = pool.submit(worker.consign, "probe", "slow", "--jobs", str(count))
            server.settimeout(PATIENCE)
            waiting = [server.accept()[0] for _ in range(count)]
            has_more = select.select([server], [], [], 0.5)[0]
            for connection in [server, *waiting]:
                connection.close()
    assert not has_more
    assert len(table(probing.result())) == 3


def test_two_jobs_do_not_share_their_rejects(worker):
    worker.put("jobs/more_good.json", job(numbers("bad.csv")))
    result = worker.consign("run", "jobs", "--dry-run", "--rejects", "rejects.jsonl", *DAY)
    assert result.returncode == 2
    assert "would share" in result.stderr
