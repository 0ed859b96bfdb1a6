// Bundles the source into dist/moorline.js, which is committed so that the gateway builds without
// Node. With --check it writes nothing, and fails if that file is stale.

import { readFile, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";

import { build } from "esbuild";

const MOST_GZIPPED = 10_000;
const bundle = new URL("../dist/moorline.js", import.meta.url);

const { outputFiles } = await build({
  entryPoints: [fileURLToPath(new URL("../src/index.js", import.meta.url))],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  write: false,
});
const { text } = outputFiles[0];

if (!process.argv.includes("--check")) await writeFile(bundle, text);
else if (text !== (await readFile(bundle, "utf8"))) {
  console.error("dist/moorline.js is stale: run `npm run build` in runtime/web");
  process.exitCode = 1;
}
const gzipped = gzipSync(text).length;
console.error(`dist/moorline.js: ${text.length} bytes, ${gzipped} gzipped (under ${MOST_GZIPPED} allowed)`);
if (gzipped >= MOST_GZIPPED) process.exitCode = 1;
