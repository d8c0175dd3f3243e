"""Times two commands against each other."""

import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

Command = Sequence[str | Path]


@dataclass
class Usage:
    seconds: float
    peak_mib: float


@dataclass
class Contest:
    """One job, done by Consign and by a peer. Both write into `out`, which is emptied before each run."""

    name: str
    ours: Command
    peer: str
    theirs: Command
    # The least acceptable ratio of the peer's time to Consign's.
    target: float | None
    # What the two sides' outputs must agree on.
    fingerprint: Callable[[Path], object]
    # What is done, untimed, before each run.
    prepare: Callable[[], object] = lambda: None
    # What is set, untimed, for one side. It is told whether that is Consign, and is last told that it is not.
    switch: Callable[[bool], object] = lambda _: None


@dataclass
class Bench:
    folder: Path
    tools: Path
    rounds: int

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def run(self, command: Command, *, memory: bool = False) -> Usage:
        """Memory comes from GNU time, since a child of this process would inherit its peak."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        peak = self.folder / "peak"
        meter: Command = [self.tools / "usr/bin/time", "-f", "%M", "-o", peak] if memory else []
        started = perf_counter()
        done = subprocess.run([*meter, *command], cwd=self.folder, capture_output=True, check=False)
        seconds = perf_counter() - started
        if done.returncode != 0:
            sys.exit(f"{command} failed:\n{done.stdout[-2000:].decode()}{done.stderr[-2000:].decode()}")
        return Usage(seconds, int(peak.read_text()) / 1024 if memory else 0)

    def compare(self, contest: Contest) -> str:
        """A row of the table. The first, untimed round checks the outputs and measures memory."""

        def run(command: Command, *, memory: bool = False) -> Usage:
            contest.prepare()
            contest.switch(command is contest.ours)
            return self.run(command, memory=memory)

        peaks, prints = [], []
        for command in (contest.ours, contest.theirs):
            peaks.append(run(command, memory=True).peak_mib)
            prints.append(contest.fingerprint(self.out))
        if prints[0] != prints[1]:
            sys.exit(f"{contest.name}: the outputs differ: {prints}")

        pairs = [(run(contest.ours).seconds, run(contest.theirs).seconds) for _ in range(self.rounds)]
        ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
        ratio = statistics.median(theirs / ours for ours, theirs in pairs)
        verdict = (
            "" if contest.target is None else f"{contest.target:.2f}, {'met' if ratio >= contest.target else 'missed'}"
        )
        sides = f"{ours:.3f} s, {peaks[0]:.0f} MiB | {contest.peer}: {theirs:.3f} s, {peaks[1]:.0f} MiB"
        return f"| {contest.name} | {sides} | {ratio:.2f} | {verdict} |"
