"""How long the language server takes to answer a change."""

import json
import statistics
import subprocess
from collections.abc import Iterator
from time import perf_counter

import jobs
from common import CONSIGN
from measure import Bench


def editor(bench: Bench) -> Iterator[str]:
    def job(count: int) -> str:
        columns = [{"index": index, "type": "string"} for index in range(count)]
        return json.dumps(jobs.to_text("in", column=columns, skipHeadr=True), indent=2)

    with subprocess.Popen([CONSIGN, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def send(method: str, params: object, **more: object) -> None:
            assert server.stdin
            body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            server.stdin.flush()

        def receive() -> bytes:
            assert server.stdout
            length = int(server.stdout.readline().split()[1])
            return bytes(server.stdout.read(length + 2))

        def milliseconds(text: str) -> float:
            document = {"uri": (bench.folder / "job.json").as_uri()}
            started = perf_counter()
            send("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})
            assert b"unknown-key" in receive()
            return 1000 * (perf_counter() - started)

        send("initialize", {"capabilities": {}}, id=1)
        receive()
        send("initialized", {})
        times = [statistics.median(map(milliseconds, [job(count)] * 21)) for count in (250, 2500)]
    yield "| `lsp`: findings for a job of 1,000 lines | " + " | ".join(f"{it:.1f} ms" for it in times) + " |"
