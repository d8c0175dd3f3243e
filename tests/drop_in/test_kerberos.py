"""Jobs on an HDFS behind Kerberos. Hadoop's own shell says what is there."""

import base64
import json
import re
import socket
import time
from contextlib import ExitStack

import pytest
from secure_cluster import CLIENT_SETTINGS, HOST, REALM, Cluster, Kdc, Relay, client_config, site_file
from worker import PATIENCE, SERVERS, Worker, constants, job, numbers, plugin, succeeded, wait_until

TICKET_SECONDS = 10
# At 100 records a second, these leave a slow machine time to spare after the tickets have expired.
LONG_RUN_RECORDS = 100 * (TICKET_SECONDS + 15)


@pytest.fixture(scope="module")
def kdc(tmp_path_factory):
    kdc = Kdc(tmp_path_factory.mktemp("kdc"))
    kdc.add("etl")
    kdc.add("brief", life=f"{TICKET_SECONDS}s")
    with kdc.serving():
        yield kdc


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, kdc):
    cluster = Cluster(tmp_path_factory.mktemp("hdfs"), kdc)
    with cluster.serving():
        yield cluster


def in_realm(worker, kdc):
    library = next((SERVERS / "gssapi").rglob("libgssapi_krb5.so.2"))
    worker.env |= kdc.client_env | {"LD_LIBRARY_PATH": library.parent}
    return worker


@pytest.fixture
def worker(worker, kdc):
    return in_realm(worker, kdc)


def keytab_login(kdc, name="etl"):
    login = {"kerberosPrincipal": f"{name}@{REALM}", "kerberosKeytabFilePath": str(kdc.keytab(name))}
    return login | {"haveKerberos": True, "hadoopConfig": CLIENT_SETTINGS}


def to_hdfs(url, path, **keys):
    layout = {"fileType": "text", "fieldDelimiter": ",", "column": [{"name": "id", "type": "bigint"}]}
    return plugin("hdfswriter", defaultFS=url, path=path, fileName="o", writeMode="append", **layout, **keys)


def from_hdfs(url, path, **keys):
    return plugin("hdfsreader", defaultFS=url, path=path, fileType="text", fieldDelimiter=",", column=["*"], **keys)


def test_a_keytab_writes_and_reads_several_encrypted_blocks(worker, kdc, cluster):
    rows = "".join(f"{10**17 + number}\n" for number in range(130_000))
    source = worker.put("in.csv", rows)
    login = keytab_login(kdc)
    # The login decides who the user is.
    flags = ["-p", "-DHADOOP_USER_NAME=hdfs"]
    succeeded(
        worker.datax(*flags, worker.put("up.json", job(numbers(source), to_hdfs(cluster.url, "/keytab", **login))))
    )
    assert cluster.shell("-stat", "%u %b %o", "/keytab/*").split() == ["etl", str(len(rows)), str(1 << 20)]
    assert cluster.shell("-cat", "/keytab/*").splitlines() == rows.splitlines()

    cluster.shell("-put", source, "/from-hadoop.csv")
    succeeded(worker.datax(worker.put("down.json", job(from_hdfs(cluster.url, "/from-hadoop.csv", **login)))))
    assert worker.published() == rows.splitlines()


def test_a_ticket_cache(worker, kdc, cluster):
    worker.env["KRB5CCNAME"] = kdc.kinit("etl", worker.folder / "ticket")
    writer = to_hdfs(cluster.url, "/cache", hadoopConfig=CLIENT_SETTINGS)
    succeeded(worker.datax(worker.put("job.json", job(constants("7"), writer))))
    assert cluster.shell("-cat", "/cache/*") == "7\n"


def test_a_data_source_with_a_keytab_beside_its_file(worker, kdc, cluster):
    login = {"principal": f"etl@{REALM}", "keytab": "etl.keytab"}
    lake = {"type": "hdfs", "url": cluster.url, "kerberos": login}
    sources = worker.put(
        "jobs/datasources.yaml", {"datasources": {"lake": lake, "disk": {"type": "local", "root": "."}}}
    )
    (worker.folder / "jobs/etl.keytab").write_bytes(kdc.keytab("etl").read_bytes())
    worker.put("jobs/in/a.txt", "copied\n")
    copy = {
        "from": {"link": "disk", "inputDirectory": "/in", "inputFormat": "BINARY_FILE"},
        "to": {"link": "lake", "outputDirectory": "/source", "outputFormat": "BINARY_FILE"},
    }
    assert f"as etl@{REALM}" in succeeded(worker.consign("probe", "lake", "--datasources", sources)).stdout
    succeeded(worker.consign("run", worker.put("jobs/copy.yaml", copy), "--verify"))
    assert cluster.shell("-cat", "/source/a.txt") == "copied\n"


def test_a_data_source_with_the_ticket_cache(worker, kdc, cluster):
    worker.put("datasources.yaml", {"datasources": {"lake": {"type": "hdfs", "url": cluster.url, "kerberos": {}}}})
    assert worker.consign("probe", "lake").returncode == 5
    worker.env["KRB5CCNAME"] = kdc.kinit("etl", worker.folder / "ticket")
    succeeded(worker.consign("probe", "lake"))


def test_javas_property_names_the_kerberos_configuration(worker, kdc, cluster):
    path = worker.put("job.json", job(constants("7"), to_hdfs(cluster.url, "/property", **keytab_login(kdc))))
    worker.env["KRB5_CONFIG"] = worker.put(
        "other.conf", "[libdefaults]\ndns_lookup_kdc = false\ndns_uri_lookup = false\n"
    )
    succeeded(worker.datax(f"--jvm=-Djava.security.krb5.conf={kdc.client_env['KRB5_CONFIG']}", path))


def test_site_files_give_the_name_service_and_the_login_under_the_jobs_own_settings(worker, kdc, cluster):
    core = {"hadoop.security.authentication": "kerberos", "fs.permissions.umask-mode": "027"}
    hdfs = {
        "namenode.host": HOST,
        "dfs.nameservices": "lake",
        "dfs.ha.namenodes.lake": "nn1",
        "dfs.namenode.rpc-address.lake.nn1": f"${{namenode.host}}:{cluster.port}",
        "dfs.blocksize": "2m",
        "dfs.namenode.name.dir": "/only-for-the-server",
        "dfs.client.ssl.keystore.password": "hunter2",
    }
    worker.put("etc/core-site.xml", site_file(core))
    worker.put("etc/hdfs-site.xml", site_file(hdfs))
    worker.env |= {"HADOOP_CONF_DIR": worker.folder / "etc", "KRB5CCNAME": kdc.kinit("etl", worker.folder / "ticket")}
    path = worker.put(
        "job.json", job(constants("7"), to_hdfs("hdfs://lake", "/site", hadoopConfig={"dfs.blocksize": "3m"}))
    )
    succeeded(worker.consign("compile", path, "-o", "plan.json"))
    assert not re.search("hunter2|only-for-the-server", (worker.folder / "plan.json").read_text())

    # The manifest holds all that the executor needs.
    del worker.env["HADOOP_CONF_DIR"]
    succeeded(worker.consign("execute", "plan.json"))
    assert cluster.shell("-ls", "/site/*").split()[:3] == ["-rw-r-----", "1", "etl"]
    assert cluster.shell("-stat", "%o", "/site/*") == f"{3 << 20}\n"


def test_the_jobs_name_nodes_win_over_the_site_files_single_one(worker):
    site = worker.put("etc/hdfs-site.xml", site_file({"dfs.namenode.rpc-address.lake": "old.invalid:8020"}))
    worker.env["HADOOP_CONF_DIR"] = site.parent
    own = {
        "dfs.nameservices": "lake",
        "dfs.ha.namenodes.lake": "a",
        "dfs.namenode.rpc-address.lake.a": "new.invalid:8020",
    }
    path = worker.put("job.json", job(constants("7"), to_hdfs("hdfs://lake", "/site", hadoopConfig=own)))
    succeeded(worker.consign("compile", path, "-o", "plan.json"))
    assert re.findall(r"(\w+)\.invalid", (worker.folder / "plan.json").read_text()) == ["new"]


def test_a_broken_site_file_is_named(worker, cluster):
    worker.env["HADOOP_CONF_DIR"] = worker.put("etc/core-site.xml", "<configuration><property>").parent
    result = worker.consign("run", worker.put("job.json", job(constants("7"), to_hdfs(cluster.url, "/broken"))))
    assert result.returncode == 1
    assert "core-site.xml" in result.stderr


@pytest.mark.parametrize(
    ("problem", "advice"),
    [
        ("no login", "haveKerberos"),
        ("no ticket", "kinit"),
        ("no keytab", "absent.keytab"),
        ("another's keytab", "keytab"),
        ("no KDC", "KDC"),
    ],
)
def test_a_missing_login_fails_in_seconds_and_says_so(worker, kdc, cluster, problem, advice):
    keys = {
        "no login": {},
        "no ticket": {"haveKerberos": True},
        "no keytab": keytab_login(kdc) | {"kerberosKeytabFilePath": "absent.keytab"},
        "another's keytab": keytab_login(kdc) | {"kerberosKeytabFilePath": str(kdc.keytab("brief"))},
        "no KDC": keytab_login(kdc),
    }[problem]
    path = worker.put("job.json", job(constants("7"), to_hdfs(cluster.url, "/refused", **keys)))
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        if problem == "no KDC":
            worker.env["KRB5_CONFIG"] = worker.put("krb5.conf", client_config(closed.getsockname()[1]))
        started = time.monotonic()
        result = worker.consign("run", path, "--report", "report.json")
    # Half of the time after which a silent server counts as gone.
    assert time.monotonic() - started < 30
    report = json.loads((worker.folder / "report.json").read_text())
    assert (result.returncode, report["retryable"]) == (5, problem == "no KDC")
    assert "Kerberos" in report["error"]
    assert advice in report["error"]


@pytest.mark.parametrize("login", ["keytab", "cache"])
def test_no_key_or_ticket_is_in_a_manifest_a_report_or_a_log(worker, kdc, cluster, login):
    secret = kdc.keytab("etl")
    keys = keytab_login(kdc)
    if login == "cache":
        secret = worker.folder / "ticket"
        worker.env["KRB5CCNAME"] = kdc.kinit("etl", secret)
        keys = {"haveKerberos": True}
    path = worker.put("job.json", job(constants("7"), to_hdfs(cluster.url, f"/secret-{login}", **keys)))
    result = succeeded(worker.consign("run", path, "--verbose", "-o", "plan.json", "--report", "report.json"))
    written = (result.stdout + result.stderr).encode()
    written += b"".join((worker.folder / name).read_bytes() for name in ("plan.json", "report.json"))
    content = secret.read_bytes()
    # Pieces with this many different bytes are keys, not names or padding.
    pieces = [content[start : start + 15] for start in range(len(content) - 14)]
    pieces = [piece for piece in pieces if len(set(piece)) > 12 and not piece.isascii()]
    assert pieces
    for piece in pieces:
        for form in (piece, piece.hex().encode(), base64.b64encode(piece), str(list(piece))[1:-1].encode()):
            assert form not in written
    assert list((worker.folder / "tmp").iterdir()) == []


@pytest.fixture(scope="module")
def long_runs(tmp_path_factory, kdc, cluster):
    """The exit code and the output of four throttled runs that outlast their tickets, side by side.

    Hadoop checks a ticket only when a client connects. So once the tickets have expired, the runs with `cut` in their
    names lose their connections to the NameNode, and have to log in again.
    """
    with ExitStack() as stack:
        runs, relays, caches = {}, {}, {}
        for name in ("keytab-cut", "cache", "cache-cut", "cache-renewed-cut"):
            worker = in_realm(Worker(tmp_path_factory.mktemp(name)), kdc)
            relays[name] = stack.enter_context(Relay(cluster.port))
            keys = keytab_login(kdc, "brief") if "keytab" in name else {"haveKerberos": True}
            reader = constants("7", count=LONG_RUN_RECORDS)
            writer = to_hdfs(relays[name].url, f"/long-{name}", **keys)
            path = worker.put("job.json", job(reader, writer, speed={"channel": 1, "record": 100}))
            if "cache" in name:
                caches[name] = worker.folder / "ticket"
                worker.env["KRB5CCNAME"] = kdc.kinit("etl", caches[name], life=f"{TICKET_SECONDS}s")
            runs[name] = stack.enter_context(worker.start_datax(path))
            stack.callback(runs[name].kill)
        wait_until("every run has connected", lambda: all(relay.ends for relay in relays.values()))
        # The keytab's run takes its ticket a moment after it has connected.
        time.sleep(TICKET_SECONDS + 3)
        assert not any(kdc.is_valid(cache) for cache in caches.values())
        for name, run in runs.items():
            assert run.poll() is None, f"{name} ended early: {run.stdout.read()}"
        kdc.kinit("etl", caches["cache-renewed-cut"])
        for name, relay in relays.items():
            if "cut" in name:
                relay.cut()
        outputs = {name: run.communicate(timeout=PATIENCE)[0] for name, run in runs.items()}
        return {name: (run.returncode, outputs[name]) for name, run in runs.items()}


@pytest.mark.parametrize("name", ["keytab-cut", "cache", "cache-renewed-cut"])
def test_a_run_outlasts_its_ticket(long_runs, cluster, name):
    code, output = long_runs[name]
    assert code == 0, output
    assert cluster.shell("-cat", f"/long-{name}/*") == "7\n" * LONG_RUN_RECORDS


def test_an_expired_cache_cannot_connect_again_and_nothing_is_published(long_runs, cluster):
    code, output = long_runs["cache-cut"]
    assert code == 1, output
    assert "kinit" in output
    assert "/long-cache-cut/o__" not in cluster.shell("-ls", "-R", "/")
