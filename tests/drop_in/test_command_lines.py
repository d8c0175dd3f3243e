"""What schedulers pass to datax.py, and what they read back.

The forms follow the sources of DataX's launcher, DolphinScheduler's DataX task and DataX-Web's executor. None of those
programs runs here.
"""

import json
import re
import signal
from datetime import UTC, datetime, timedelta

import pytest
from worker import LABELS, PATIENCE, PYTHONS, constants, job, numbers, plugin, succeeded, to_files, totals, wait_until

every_python = pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)


@pytest.mark.parametrize(
    "words",
    [
        ["-p", "-Da=1 -Db=2", "job.json"],
        ["job.json", "-p", "-Da=1 -Db=2"],
        ["-p-Da=1 -Db=2", "job.json"],
        ["--params=-Da=1 -Db=2", "job.json"],
        ["--params", "  -Da=1   -Db=2 ", "job.json"],
        ["--par", "-Da=1 -Db=2", "--job", "7", "job.json"],
        ["-p", "-Da=9", "-p", "-Da=1 -Db=2", "job.json"],
        ["-p", "-Da=9 -Db=2 -Da=1", "--", "job.json"],
        ["-j", "-Xmx1g -Da=1 -Db=9", "-p", "-Db=2", "job.json"],
        ["--jvm=-Da=1 -XX:+UseG1GC -Db=2", "-p", "", "job.json"],
        ["--jobid", "-1", "-m", "standalone", "--loglevel=debug", "-p", "-Da=1 -Db=2 -Dunused=3", "job.json"],
    ],
    ids=" ".join,
)
def test_the_launchers_flags(worker, words):
    worker.put("job.json", job(constants("${a}", "$b"), to_files(writeMode="truncate")))
    result = succeeded(worker.datax(*words))
    assert worker.published() == ["1|2"]
    assert "warning" not in result.stdout


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("'north east'", "north east"),
        ('"2024-03-01 10:00:00"', "2024-03-01 10:00:00"),
        (r"north\ east", "north east"),
        ("\"day='2024-03-01'\"", "day='2024-03-01'"),
        ("'x -Db=1'", "x -Db=1"),
        ("'$(date)'", "$(date)"),
        ("a#b", "a#b"),
        ("a$UNSET", "a"),
        ("''", ""),
    ],
)
def test_a_value_is_unquoted_as_a_shell_does_it(worker, written, value):
    worker.put("job.json", job(constants("<${a}>")))
    succeeded(worker.datax("-p", f"-Da={written}", "job.json"))
    assert worker.published() == [f"<{value}>"]


def test_a_shell_variable_is_filled_in(worker):
    """DataX's launcher gives the list to a shell."""
    worker.put("job.json", job(constants("${day}")))
    worker.env["DAY"] = "20240301"
    succeeded(worker.datax("-p", "-Dday=$DAY", "job.json"))
    assert worker.published() == ["20240301"]


DOLPHIN_PARAMETERS = {
    "region": "华东 一区",
    "system.biz.date": "20240301",
    "system.biz.curdate": "20240302",
    "system.datetime": "20240302013000",
    "system.task.instance.id": "17",
    "system.task.definition.name": "load orders (daily)",
    "empty": "",
}


@every_python
@pytest.mark.parametrize(
    ("launcher", "parameters", "region"),
    [
        ("${DATAX_HOME}/bin/datax.py ", "", "pasted"),
        ("${DATAX_HOME}/bin/datax.py ", '-p "-Dregion=east -Dsystem.biz.date=20240301"', "east"),
        (
            "${DATAX_LAUNCHER}",
            '-p "' + " ".join(f"-D{name}='{value}'" for name, value in DOLPHIN_PARAMETERS.items()) + '"',
            "华东 一区",
        ),
    ],
    ids=["no list", "bare values", "quoted values"],
)
def test_dolphinscheduler(worker, python, launcher, parameters, region):
    """It writes a shell script. Its older releases pass no list, and paste the values into the job."""
    limits = {"channel": 1, "record": 1000}
    generated = job(constants("${region}" if parameters else region), to_files(writeMode="truncate"), speed=limits)
    generated["job"]["setting"]["errorLimit"] = {"record": 0, "percentage": 0}
    path = worker.put("exec/3_17_job.json", generated | {"core": {"transport": {"channel": {"speed": limits}}}})
    worker.env |= {"PYTHON_LAUNCHER": python, "DATAX_LAUNCHER": worker.script}
    line = f'${{PYTHON_LAUNCHER}} {launcher} --jvm="-Xms1G -Xmx1G" {parameters} {path}'
    result = succeeded(worker.call("/bin/sh", worker.put("exec/3_17_node.sh", line)))
    assert worker.published() == [region]
    assert "warning" not in result.stdout


@pytest.mark.parametrize(
    ("flags", "columns", "row"),
    [
        ("", ["x"], "x"),
        ('-j"-Xms2G -Xmx2G"', ["x"], "x"),
        ("-p\"-DstartId='100' -DendId='200'\"", ["${startId}", "${endId}"], "100|200"),
        ('-j"-Xms2G -Xmx2G" -p"-Dfrom=1709222400 -Dto=1709308800"', ["${from}", "${to}"], "1709222400|1709308800"),
        ("-p\"-Dfrom='2024-03-01%10:00:00'\"", ["${from}"], "2024-03-01%10:00:00"),
        ("-p\"-Dfrom='2024-03-01 10:00:00'\"", ["${from}"], "2024-03-01 10:00:00"),
        ('-j"-Xmx2G" -p"-Dpartition=ds=2024-03-01"', ["${partition}"], "ds=2024-03-01"),
    ],
    ids=["nothing", "jvm", "ids", "jvm and seconds", "time with %", "time with a space", "jvm and partition"],
)
def test_datax_web(worker, flags, columns, row):
    """It starts no shell. All flags are one word, with each space in quotes, and the job's name ends in `.conf`."""
    path = worker.put("home/jsonsjobTmp-0a1b2c.conf", job(constants(*columns)))
    words = [flags.replace(" ", '" "')] if flags else []
    result = succeeded(worker.datax(*words, path, python=PYTHONS["python2.7"]))
    assert worker.published() == [row]
    assert int(totals(result.stdout)["读出记录总数"]) == 1


@every_python
def test_the_totals_end_the_output_in_dataxs_layout(worker, python):
    source = worker.put("in.csv", "1\n" * 1233 + "x\n")
    worker.put("job.json", job(numbers(source), errorLimit={"record": 1}))
    result = succeeded(worker.datax("job.json", python=python))
    found = totals(result.stdout)
    assert result.stdout.splitlines()[-7:] == [f"{label:<26}: {found[label]:>19}" for label in LABELS]
    time = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
    forms = [time, time, r"\d+s", r"(\d+|\d+\.\d\dK)B/s", r"\d+rec/s", "1234", "1"]
    for label, form in zip(LABELS, forms, strict=True):
        assert re.fullmatch(form, found[label])
    assert "rejected" in result.stdout
    assert result.stderr == ""


def test_a_quiet_level_leaves_only_the_totals(worker):
    worker.put("job.json", job(constants("x"), to_files(writeMode="truncate")))
    result = succeeded(worker.datax("--loglevel", "ERROR", "job.json"))
    assert [line.split()[0] for line in result.stdout.splitlines() if line] == LABELS


@pytest.mark.parametrize(
    ("parameters", "row"),
    [
        ("-Dsystem.datetime=20240302013000", "20240301|20240302013000"),
        ("-Dsystem.biz.date=20240301", "20240301|20240302000000"),
        ("-Dsystem.biz.date=20231231 -Dsystem.datetime=20240302013000", "20240301|20240302013000"),
        ("-Dbizdate=20240105 -Dsystem.biz.date=20240301", "20240105|20240106000000"),
        ("-Duser.timezone=America/New_York -Dsystem.datetime=20240302013000", "20240301|20240302013000"),
    ],
)
def test_the_logical_time(worker, parameters, row):
    worker.put("job.json", job(constants("${bizdate}", "${cyctime}")))
    succeeded(worker.datax("-p", parameters, "job.json"))
    assert worker.published() == [row]


def test_the_parameter_bizdate_wins_over_the_schedulers_date(worker):
    worker.put("job.json", job(constants("${bizdate}")))
    succeeded(worker.datax("-p", "-Dbizdate=20240105 -Dsystem.datetime=20240302013000", "job.json"))
    assert worker.published() == ["20240105"]


@pytest.mark.parametrize("date", ["system.biz.date", "bizdate"])
def test_each_hour_is_a_new_run_and_a_retry_is_not(worker, date):
    source = worker.put("in.csv", "1\n")
    # DolphinScheduler names the job's file after the attempt.
    for attempt, (hour, rows) in enumerate([("01", 1), ("02", 2), ("02", 2)]):
        path = worker.put(f"{attempt}/3_{attempt}_job.json", job(numbers(source)))
        succeeded(worker.datax("-p", f"-D{date}=20240301 -Dsystem.datetime=20240302{hour}0000", path))
        assert len(worker.published()) == rows


@pytest.mark.parametrize(("zone", "hours"), [("UTC", 0), ("GMT+8", 8), ("GMT-03:00", -3), ("Asia/Tokyo", 9)])
def test_the_zone_sets_the_clock(worker, zone, hours):
    worker.put("job.json", job(constants("${cyctime}")))
    before = datetime.now(UTC).replace(microsecond=0)
    result = succeeded(worker.datax(f"--jvm=-Xmx1g -Duser.timezone={zone}", "job.json"))
    for time in (datetime.strptime(worker.published()[0], "%Y%m%d%H%M%S"), totals(result.stdout)["任务启动时刻"]):
        instant = datetime.fromisoformat(f"{time}Z") - timedelta(hours=hours)
        assert before <= instant <= datetime.now(UTC)


def test_the_machines_zone_is_not_the_jobs(worker):
    worker.put("job.json", job(constants("${cyctime}", "now()")))
    worker.env["TZ"] = "EST5"
    before = datetime.now(UTC).replace(microsecond=0)
    succeeded(worker.datax("job.json"))
    assert before <= datetime.strptime(worker.published()[0], "%Y%m%d%H%M%S|now()").replace(tzinfo=UTC) - timedelta(
        hours=8
    )


def test_a_password_in_a_parameter_of_json_is_not_shown(worker):
    worker.put("in.csv", "1\n")
    reader = plugin("txtfilereader") | {"parameter": "@"}
    worker.put("job.json", json.dumps(job(reader)).replace('"@"', "${source}"))
    source = json.dumps(numbers("in.csv")["parameter"] | {"password": "hunter2"})
    result = succeeded(worker.consign("compile", "job.json", "-p", f"source={source}", "-o", "plan.json"))
    assert "hunter2" not in result.stdout + result.stderr + (worker.folder / "plan.json").read_text()


def test_the_project_file_is_in_the_home_unless_a_variable_names_another(worker):
    worker.put("job.json", job(constants("a|b", "c"), to_files(writeMode="truncate")))
    assert worker.datax("job.json").returncode == 1
    worker.put("home/conf/consign.yaml", "separatorsInValues: space")
    succeeded(worker.datax("job.json"))
    assert worker.published() == ["a b|c"]
    worker.env["CONSIGN_PROJECT"] = worker.put("other.yaml", "separatorsInValues: keep")
    succeeded(worker.datax("job.json"))
    assert worker.published() == ["a|b|c"]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ([], "not DataX's command line"),
        (["--no-such-flag=hunter2", "good.json"], "not DataX's command line"),
        (["-p", "-Dpassword='hunter2", "good.json"], "not closed"),
        (["-p", "-Dsystem.datetime=soon", "good.json"], "-Dsystem.datetime"),
        (["-p", "-Duser.timezone=Mars/Olympus", "good.json"], "-Duser.timezone"),
        (["absent.json"], "absent.json"),
        (["no-input.json"], "absent.csv"),
        (["bad-data.json"], "rejected"),
        (["oracle.json"], "oraclereader"),
        (["-m", "distribute", "good.json"], "CONSIGN_DATAX_HOME"),
    ],
)
def test_every_failure_is_exit_1_with_its_reason_on_standard_output(worker, words, reason):
    worker.put("good.json", job(constants("x")))
    worker.put("no-input.json", job(numbers("absent.csv")))
    worker.put("bad-data.json", job(numbers(worker.put("in.csv", "1\nx\n"))))
    worker.put("oracle.json", job(plugin("oraclereader")))
    result = worker.datax(*words)
    assert (result.returncode, result.stderr, worker.published()) == (1, "", [])
    assert reason in result.stdout
    assert "hunter2" not in result.stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_killing_the_scripts_process_ends_the_run(worker, number):
    worker.put("job.json", job(constants("x", count=6000), speed={"channel": 1, "record": 100}))
    with worker.start_datax("job.json") as process:
        wait_until("the run writes", lambda: any((worker.folder / "out").glob(".consign*")))
        process.send_signal(number)
        # The pipe closes when the last process of the run has ended.
        process.communicate(timeout=PATIENCE)
    assert process.returncode != 0
    assert worker.published() == []
