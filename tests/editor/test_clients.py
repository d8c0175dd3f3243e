"""The language server under Neovim, and the commit hook under pre-commit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "target/servers/debian"


def call(folder, *command, **variables):
    env = {"PATH": f"{ROOT}/target/debug:{os.environ['PATH']}", "HOME": str(folder.parent), **variables}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120, check=False)


def test_neovim_is_given_findings_fixes_hover_text_and_completion(tmp_path):
    script = f"luafile {Path(__file__).with_name('neovim.lua')}"
    libraries = os.pathsep.join(map(str, TOOLS.glob("usr/lib/*-gnu")))
    variables = {"LD_LIBRARY_PATH": libraries, "VIMRUNTIME": str(TOOLS / "usr/share/nvim/runtime")}
    done = call(tmp_path, TOOLS / "usr/bin/nvim", "--clean", "--headless", "-n", "job.yaml", "-c", script, **variables)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_hook_fails_a_faulty_job_and_passes_other_files(tmp_path):
    hooks, jobs = tmp_path / "hooks", tmp_path / "jobs"
    for folder in (hooks, jobs):
        folder.mkdir()
        call(folder, "git", "init")
    shutil.copy(ROOT / ".pre-commit-hooks.yaml", hooks)
    call(hooks, "git", "add", ".")
    call(hooks, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "hooks")
    revision = call(hooks, "git", "rev-parse", "HEAD").stdout.strip()
    (jobs / ".pre-commit-config.yaml").write_text(
        f"repos: [{{repo: '{hooks}', rev: '{revision}', hooks: [{{id: consign-check, args: [--deny-warnings]}}]}}]"
    )
    (jobs / "package.json").write_text('{"name": "tools"}')
    for key, code, words in [("skipLines", 0, "Passed"), ("skipLine", 1, "error[unknown-key]")]:
        (jobs / "job.yaml").write_text(f"from: {{inputDirectory: in, {key}: 1}}")
        call(jobs, "git", "add", ".")
        done = call(jobs, sys.executable, "-m", "pre_commit", "run")
        assert done.returncode == code and words in done.stdout, done
