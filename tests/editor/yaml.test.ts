import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import type { CompletionList, Diagnostic, Hover } from "vscode-json-languageservice";
import { createMessageConnection } from "vscode-jsonrpc/node";
import { schemaPath, withCursor } from "./cursor";

interface Session {
  completions: string[];
  hover: string;
  flaggedLines: number[];
}

const SETTINGS = {
  validate: true,
  hover: true,
  completion: true,
  schemaStore: { enable: false },
  kubernetesCRDStore: { enable: false },
};

/** Opens one document in a new server, the way the docs say: with a comment that names its schema. */
async function edit(schema: string, marked: string): Promise<Session> {
  const server = spawn("node_modules/.bin/yaml-language-server", ["--stdio"]);
  const connection = createMessageConnection(server.stdout, server.stdin);
  try {
    const configured = new Promise<void>((resolve) =>
      connection.onRequest("workspace/configuration", ({ items }: { items: { section: string }[] }) => {
        resolve();
        return items.map(({ section }) => (section === "yaml" ? SETTINGS : {}));
      }),
    );
    const published = new Promise<{ diagnostics: Diagnostic[] }>((resolve) =>
      connection.onNotification("textDocument/publishDiagnostics", resolve),
    );
    connection.listen();
    const capabilities = { workspace: { configuration: true } };
    await connection.sendRequest("initialize", { processId: process.pid, rootUri: null, capabilities });
    await connection.sendNotification("initialized", {});
    await configured;

    const { text, position } = withCursor(
      `# yaml-language-server: $schema=${pathToFileURL(schemaPath(schema))}\n${marked}`,
    );
    const textDocument = { uri: "file:///job.yaml", languageId: "yaml", version: 1, text };
    await connection.sendNotification("textDocument/didOpen", { textDocument });
    const { diagnostics } = await published;
    const list: CompletionList = await connection.sendRequest("textDocument/completion", { textDocument, position });
    const hover: Hover | null = await connection.sendRequest("textDocument/hover", { textDocument, position });
    return {
      completions: list.items.map((item) => item.label),
      hover: JSON.stringify(hover?.contents),
      flaggedLines: [...new Set(diagnostics.map((finding) => finding.range.start.line))].sort(),
    };
  } finally {
    connection.dispose();
    server.kill();
  }
}

test("keys are offered", async () => {
  const { completions } = await edit("cdm", "from:\n  inputDirectory: in\n  ‸\n");
  assert.ok(completions.includes("markerFileType") && !completions.includes("outputDirectory"), `${completions}`);
});

test("values are offered", async () => {
  const { completions } = await edit("cdm", "from:\n  inputDirectory: in\n  fromCompression: ‸\n");
  assert.ok(completions.includes("TAR.GZ"), `${completions}`);
});

test("a data source's type decides which keys are offered", async () => {
  const { completions } = await edit("datasources", "datasources:\n  partner:\n    type: sftp\n    ‸\n");
  assert.ok(completions.includes("hostKey") && !completions.includes("bucket"), `${completions}`);
});

test("hovering gives the description and the default", async () => {
  const { hover } = await edit("cdm", "from:\n  inputDirectory: in\n  wait‸Time: 5\n");
  assert.match(hover, /seconds to wait for the marker.*Default.*60/);
});

test("mistakes are flagged, and a parameter in place of a number is not", async () => {
  const job = "from:\n  inputDirectory: in\n  waitTime: soon\n  skipLines: ${titles}\n  quoteChr: true\n  regex:\n‸";
  assert.deepEqual((await edit("cdm", job)).flaggedLines, [3, 5]);
});

test("a literal password is flagged", async () => {
  const sources = "datasources:\n  partner:\n    type: ftp\n    host: localhost\n    password: letmein\n‸";
  assert.deepEqual((await edit("datasources", sources)).flaggedLines, [5]);
});
