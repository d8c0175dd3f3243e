"""FTP and SFTP with 50 ms of round trip, against the better of lftp and rclone."""

import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import data
import delay
import jobs
import servers
from common import TOOLS, data_source, run, same_bytes
from measure import Bench, Command

FILES = 500
CONNECTIONS = 16
LFTP, RCLONE = TOOLS / "usr/bin/lftp", TOOLS / "usr/bin/rclone"


@dataclass
class Peers:
    """How the two peers reach one server."""

    lftp_login: str
    rclone_backend: str
    rclone_options: list[str]

    def lftp(self, script: str) -> Command:
        return [LFTP, "--norc", "-c", f"set net:max-retries 1; {self.lftp_login}; {script}"]

    def rclone(self, source: str, target: str) -> Command:
        connections = [f"--transfers={CONNECTIONS}", "--checkers=1", "--multi-thread-streams=0"]
        return [RCLONE, "--config=rclone.conf", *self.rclone_options, *connections, "copy", source, target]


def race(bench: Bench, name: str, job: jobs.Job, peers: dict[str, Command], source: Path, target: Path) -> str:
    """A row of the table. These runs are long and steady, so there is no untimed round, and each one is checked."""
    sides = {"Consign": run(bench, "job", job), **peers}
    expected, seconds, peaks = same_bytes(source), {side: list[float]() for side in sides}, {}
    for _ in range(bench.rounds):
        for side, command in sides.items():
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            # The SSH server may run as another user.
            target.chmod(0o777)
            usage = bench.run(command, memory=True)
            if same_bytes(target) != expected:
                sys.exit(f"{name}: the output of {side} differs from the input")
            seconds[side].append(usage.seconds)
            peaks[side] = usage.peak_mib
    medians = {side: statistics.median(times) for side, times in seconds.items()}
    cells = {side: f"{medians[side]:.3f} s, {peaks[side]:.0f} MiB" for side in sides}
    ratio = min(medians[peer] for peer in peers) / medians["Consign"]
    theirs = "; ".join(f"{peer}: {cells[peer]}" for peer in peers)
    return f"| {name} | {cells['Consign']} | {theirs} | {ratio:.2f} | 1.00, {'met' if ratio >= 1 else 'missed'} |"


def races(bench: Bench, protocol: str, peers: Peers) -> Iterator[str]:
    small, large, drop = (bench.folder / name for name in ("small", "large", "drop"))
    remote, mirror = f":{peers.rclone_backend}:", f"mirror --no-perms --parallel={CONNECTIONS}"
    far = f"over {protocol}, 50 ms away"

    def download(folder: Path) -> jobs.Job:
        return jobs.cdm(str(folder), None, CONNECTIONS, link="server", inputFormat="BINARY_FILE")

    theirs = {"lftp": peers.lftp(f"{mirror} {small} out"), "rclone": peers.rclone(f"{remote}{small}", "out")}
    yield race(bench, f"{FILES} files of 4 KiB down {far}", download(small), theirs, small, bench.out)

    job = jobs.cdm("small", {"link": "server", "outputDirectory": str(drop)}, CONNECTIONS, inputFormat="BINARY_FILE")
    theirs = {"lftp": peers.lftp(f"{mirror} -R small {drop}"), "rclone": peers.rclone("small", f"{remote}{drop}")}
    yield race(bench, f"{FILES} files of 4 KiB up {far}", job, theirs, small, drop)

    theirs = {"lftp": peers.lftp(f"get {large}/0.bin -o out/"), "rclone": peers.rclone(f"{remote}{large}", "out")}
    yield race(bench, f"256 MiB down {far}", download(large), theirs, large, bench.out)


def ftp(bench: Bench) -> Iterator[str]:
    with (
        servers.vsftpd(TOOLS, bench.folder, writable=True) as near,
        delay.distant(near, delay.delay_data_connections) as port,
    ):
        data_source(bench, type="ftp", port=port, username="anonymous")
        obscure: Command = [RCLONE, "--config=rclone.conf", "obscure", "bench"]
        password = subprocess.run(obscure, cwd=bench.folder, check=True, capture_output=True, text=True).stdout.strip()
        options = [f"--ftp-host={delay.HOST}", f"--ftp-port={port}", "--ftp-user=anonymous", f"--ftp-pass={password}"]
        yield from races(bench, "FTP", Peers(f"set ftp:ssl-allow no; open {delay.HOST}:{port}", "ftp", options))


def sftp(bench: Bench) -> Iterator[str]:
    folder = bench.folder
    with servers.openssh(TOOLS, folder) as (near, user, host_key), delay.distant(near) as port:
        data_source(bench, type="sftp", port=port, username=user, hostKey=host_key, privateKey={"file": "id"})
        (folder / "known_hosts").write_text(f"[{delay.HOST}]:{port} {(folder / 'host.pub').read_text()}")
        ssh = f"{TOOLS}/usr/bin/ssh -a -x -F none -i {folder}/id -o UserKnownHostsFile={folder}/known_hosts"
        # By default lftp keeps only 512 KiB in flight.
        login = f"set sftp:connect-program '{ssh}'; set sftp:max-packets-in-flight 64"
        options = [f"--sftp-host={delay.HOST}", f"--sftp-port={port}", f"--sftp-user={user}", "--sftp-key-file=id"]
        # Otherwise rclone runs md5sum on the server for each file.
        options += ["--sftp-disable-hashcheck", "--sftp-shell-type=unix"]
        yield from races(bench, "SFTP", Peers(f"{login}; open -u {user}, sftp://{delay.HOST}:{port}", "sftp", options))


def latency(bench: Bench) -> Iterator[str]:
    data.random_files(bench.folder / "small", FILES, 4096)
    data.random_files(bench.folder / "large", 1, 256 << 20)
    (bench.folder / "rclone.conf").touch()
    yield from ftp(bench)
    yield from sftp(bench)
