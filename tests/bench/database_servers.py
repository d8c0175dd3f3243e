"""PostgreSQL and MySQL on loopback, with their files on disk and no waiting for it."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from common import ROOT
from measure import Command
from servers import free_port, serving

SERVERS = ROOT / "target/servers"


@dataclass
class Database:
    kind: str
    port: int
    # The client, ready for one statement as its last argument.
    client: list[str]

    def sql(self, statement: str) -> str:
        return subprocess.run([*self.client, statement], check=True, stdout=subprocess.PIPE, text=True).stdout

    def at(self, port: int) -> "Database":
        """The same server, reached through another port."""
        flags = {f"{flag}{self.port}": f"{flag}{port}" for flag in ("-p", "-P")}
        return Database(self.kind, port, [flags.get(word, word) for word in self.client])

    def data_source(self) -> dict[str, object]:
        return {"type": self.kind, "host": "127.0.0.1", "port": self.port, "database": "bench", "username": "root"}


@contextmanager
def postgresql() -> Iterator[Database]:
    programs, port = SERVERS / "postgresql/env/bin", free_port()
    # PostgreSQL will not run as root, and in a user namespace it sees itself as nobody.
    user = ["unshare", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-Uroot", "-Atrust", "-EUTF8", "--locale=C", "--no-sync"]
        subprocess.run([*user, programs / "initdb", *flags, folder], check=True, capture_output=True)
        settings = "listen_addresses=127.0.0.1 unix_socket_directories= fsync=off autovacuum=off max_wal_size=4GB"
        command: Command = [*user, programs / "postgres", "-D", folder, f"-p{port}"]
        with serving([*command, *(f"--{setting}" for setting in settings.split())], port):
            client = [str(programs / "psql"), "-XAtq", "-h127.0.0.1", f"-p{port}", "-Uroot"]
            while subprocess.run([*client, "postgres", "-c", "create database bench"], check=False).returncode:
                time.sleep(0.2)
            yield Database("postgresql", port, [*client, "bench", "-c"])


@contextmanager
def mysql(release: str = "mysql") -> Iterator[Database]:
    """`release` is a name that `tests/fetch-servers` takes. A setting that not every release has is marked `loose`."""
    programs, port = SERVERS / release / "env/bin", free_port()
    with tempfile.TemporaryDirectory() as folder:
        server: Command = [programs / "mysqld", "--no-defaults", f"--datadir={folder}/data", "--user=root"]
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        settings = f"""bind-address=127.0.0.1 port={port} socket={Path(folder, "socket")} loose-mysqlx=OFF skip-log-bin
            local-infile innodb-buffer-pool-size=2G loose-innodb-redo-log-capacity=2G innodb-doublewrite=OFF
            innodb-flush-log-at-trx-commit=0 innodb-flush-method=nosync"""
        with serving([*server, *(f"--{setting}" for setting in settings.split())], port):
            flags = ["--no-defaults", "-NB", "--quick", "--local-infile", "-h127.0.0.1", f"-P{port}", "-uroot"]
            # MySQL 8 ships with this character set, but conda-forge's build of it does not.
            subprocess.run([programs / "mysql", *flags, "-e", "create database bench charset utf8mb4"], check=True)
            yield Database("mysql", port, [str(programs / "mysql"), *flags, "bench", "-e"])
