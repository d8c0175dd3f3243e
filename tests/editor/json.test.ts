import assert from "node:assert/strict";
import { test } from "node:test";
import { getLanguageService, TextDocument } from "vscode-json-languageservice";
import { readSchema, withCursor } from "./cursor";

/** A service with no way to fetch a schema, and one document open in it. */
function open(schema: string, marked: string) {
  const service = getLanguageService({});
  service.configure({ schemas: [{ uri: "file:///schema.json", fileMatch: ["*"], schema: readSchema(schema) }] });
  const { text, position } = withCursor(marked);
  const document = TextDocument.create("file:///job.json", "json", 1, text);
  const tree = service.parseJSONDocument(document);
  return {
    async completions(): Promise<string[]> {
      return (await service.doComplete(document, position, tree))?.items.map((item) => item.label) ?? [];
    },
    async hover(): Promise<string> {
      return JSON.stringify((await service.doHover(document, position, tree))?.contents);
    },
    async underlined(): Promise<string[]> {
      return (await service.doValidation(document, tree)).map((finding) => document.getText(finding.range));
    },
  };
}

function step(type: string, category: string, parameters: string): string {
  return `{"steps": [{"stepType": "${type}", "category": "${category}", "parameter": {${parameters}}}]}`;
}

function datax(writer: string, parameters: string): string {
  const reader = `{"name": "txtfilereader", "parameter": {"path": "/in", "skipHeader": "TRUE", "compress": ""}}`;
  const content = `{"reader": ${reader}, "writer": {"name": "${writer}", "parameter": {${parameters}}}}`;
  return `{"job": {"setting": {"speed": {"channel": "\${n}"}}, "content": [${content}]}}`;
}

test("the step type and the category decide which keys are offered", async () => {
  const offered = async (type: string, category: string): Promise<string[]> => {
    const keys = await open("dataworks", step(type, category, "‸")).completions();
    return ["maxRetryTime", "maxRetryTimes", "singleFileOutput"].filter((key) => keys.includes(key));
  };
  assert.deepEqual(await offered("ftp", "reader"), ["maxRetryTime"]);
  assert.deepEqual(await offered("azureblob", "reader"), ["maxRetryTimes"]);
  assert.deepEqual(await offered("ftp", "writer"), ["singleFileOutput"]);
});

test("values and plugin names are offered", async () => {
  const modes = await open("datax", datax("txtfilewriter", `"writeMode": ‸`)).completions();
  for (const mode of ["truncate", "append", "nonConflict"]) assert.ok(modes.includes(`"${mode}"`), `${modes}`);
  const names = await open("datax", `{"job": {"content": [{"writer": {"name": ‸}}]}}`).completions();
  assert.ok(names.includes(`"ta-json-writer"`), `${names}`);
});

test("hovering gives the description and the default", async () => {
  const text = await open("dataworks", step("ftp", "reader", `"maxRetry‸Time": 5`)).hover();
  assert.match(text, /minutes to wait.*Default.*60/);
});

test("a wrong value and a misspelled key are underlined", async () => {
  const job = datax("TxtFileWriter", `"path": "/out", "writeMode": "overwrite", "fileNmae": "a"`);
  assert.deepEqual((await open("datax", job).underlined()).sort(), [`"fileNmae"`, `"overwrite"`]);
});

test("parameters, comments and other spellings are not underlined", async () => {
  const job = datax("txtfilewriter", `"path": "/out", /* daily */ "writeMode": "APPEND", "format": "yyyy",`);
  assert.deepEqual(await open("datax", job).underlined(), []);
});
