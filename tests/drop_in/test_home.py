"""The folder that stands in for DataX's home, and the jobs that it hands to the real one."""

import json
import shutil

import pytest
from worker import CONSIGN, PYTHONS, ROOT, constants, job, numbers, plugin, succeeded, to_files

SCRIPT = ROOT / "drivers/datax/bin/datax.py"
# Stands for DataX's launcher, and notes how it was called.
LAUNCHER = """
import json, os, sys
with open("handed.json", "w") as file:
    json.dump({"words": sys.argv[1:], "python": sys.executable, "home": os.environ["DATAX_HOME"]}, file)
print("from DataX")
sys.exit(42)
"""
GROOVY = job(constants("x"))
GROOVY["job"]["content"][0]["transformer"] = [plugin("dx_groovy", code="return record")]


@pytest.fixture
def handed(worker):
    """The file in which DataX's stand-in notes its call."""
    worker.env["CONSIGN_DATAX_HOME"] = worker.put("datax/bin/datax.py", LAUNCHER).parents[1]
    return worker.folder / "handed.json"


@pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
def test_datax_gets_the_same_arguments_and_python_and_gives_the_exit_code(worker, handed, python):
    worker.put("job.json", job(plugin("oraclereader", where="${a}")))
    words = ["--jvm=-Xms1G -Xmx1G", "-p", "-Da='华东 一区'", "job.json"]
    result = worker.datax(*words, python=python)
    assert result.returncode == 42
    assert json.loads(handed.read_text()) == {"words": words, "python": python, "home": str(worker.folder / "datax")}
    reason, output = result.stdout.splitlines()
    assert "oraclereader" in reason
    assert output == "from DataX"


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (job(constants("x"), plugin("doriswriter")), []),
        (job(plugin("oraclereader", where="${unset}")), []),
        (job(plugin("oraclereader")), ['-j"-Xms2G" "-Xmx2G"']),
        (GROOVY, []),
        (job(constants("x")), ["-m", "local"]),
        (job(constants("x")), ["-r", "streamreader", "-w", "streamwriter"]),
        (job(constants("${day}")), ["-p", "-Dday=$(date +%F)"]),
        (job(constants("${day}")), ["-p", "-Dday=`date +%F`"]),
        (job(constants("${day}")), ["-p", "-Dday=\"'$(date +%F)'\""]),
        (job(constants("${day}")), ["-p", "-Dday=${DAY:-today}"]),
        (job(constants("x"), to_files(dateFormat="yyyy-ww")), []),
        (job(constants("x"), to_files(encoding="IBM037")), []),
    ],
    ids=[
        *["writer", "unset", "DataX-Web", "groovy", "mode", "template", "command", "backquotes", "command in quotes"],
        *["default", "week", "encoding"],
    ],
)
def test_what_consign_does_not_run_is_handed_over_untouched(worker, handed, content, flags):
    worker.put("job.json", content)
    result = worker.datax(*flags, "job.json")
    assert result.returncode == 42, result.stdout
    assert json.loads(handed.read_text())["words"] == [*flags, "job.json"]
    assert not (worker.folder / "out").exists()


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (job(constants("x")), 0),
        (job(numbers("bad.csv")), 1),
        (job(numbers("absent.csv")), 1),
        (job(constants("${unset}")), 1),
        (job(constants("x"), to_files(writeMode="sideways")), 1),
        ('{"job": {', 1),
    ],
    ids=["good", "bad data", "no input", "unset parameter", "invalid value", "broken JSON"],
)
def test_a_job_that_consign_runs_is_never_handed_over(worker, handed, content, code):
    worker.put("bad.csv", "x\n")
    assert worker.datax(worker.put("job.json", content)).returncode == code
    assert not handed.exists()


@pytest.mark.parametrize(("home", "reason"), [("home", "oraclereader"), ("absent", "Correct CONSIGN_DATAX_HOME")])
def test_a_home_that_is_not_dataxs_fails(worker, home, reason):
    worker.env["CONSIGN_DATAX_HOME"] = worker.folder / home
    result = worker.datax(worker.put("job.json", job(plugin("oraclereader"))))
    assert result.returncode == 1
    assert reason in result.stdout


def test_installing_again_renews_the_script_and_keeps_the_project_file(worker):
    project = worker.put("home/conf/consign.yaml", "allow: [empty-input]")
    worker.script.write_text('"""An older script for `consign datax`."""')
    succeeded(worker.consign("datax", "--install", "home"))
    assert worker.script.read_text() == SCRIPT.read_text()
    assert worker.script.stat().st_mode & 0o777 == 0o755
    assert (worker.home / "bin/consign").resolve() == CONSIGN.resolve()
    assert project.read_text() == "allow: [empty-input]"


def test_installing_over_datax_is_refused(worker):
    launcher = worker.put("datax/bin/datax.py", LAUNCHER)
    assert worker.consign("datax", "--install", "datax").returncode == 1
    assert launcher.read_text() == LAUNCHER
    assert sorted(path.name for path in launcher.parents[1].rglob("*")) == ["bin", "datax.py"]


@pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
def test_the_script_of_an_archive_looks_in_the_archive_and_on_the_path(worker, python):
    script = worker.put("archive/drivers/datax/bin/datax.py", SCRIPT.read_text())
    path = worker.put("job.json", job(constants("x")))
    lost = worker.call(python, script, path)
    assert (lost.returncode, lost.stderr) == (1, "")
    assert "cannot start consign" in lost.stdout

    shutil.copytree(worker.home / "bin", worker.folder / "archive/bin", symlinks=True)
    succeeded(worker.call(python, script, path))

    shutil.rmtree(worker.folder / "archive/bin")
    worker.env["PATH"] = CONSIGN.parent
    succeeded(worker.call(python, script, path))
