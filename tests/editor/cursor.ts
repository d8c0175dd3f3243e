import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Position } from "vscode-json-languageservice";

export function schemaPath(name: string): string {
  return join(process.env.CONSIGN_SCHEMAS ?? "schemas", `${name}.json`);
}

export function readSchema(name: string): object {
  return JSON.parse(readFileSync(schemaPath(name), "utf8"));
}

/** A document without its `‸`, and the position that this marked. */
export function withCursor(marked: string): { text: string; position: Position } {
  const above = marked.split("‸")[0].split("\n");
  return { text: marked.replace("‸", ""), position: { line: above.length - 1, character: above.at(-1)?.length ?? 0 } };
}
