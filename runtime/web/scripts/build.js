// Bundles the source into dist/moorline.js, which is committed so that the gateway builds without
// Node. With --check it writes nothing, and fails if that file is stale. Either way it fails if the
// bundle has outgrown its budget.

import { readFile, readdir, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";

import { build } from "esbuild";
import { minify } from "terser";

import { Moorline } from "../src/index.js";

const MOST_GZIPPED = 12_500;
/** These name every property that an application, the gateway, a socket or the next page knows. */
const BOUNDARY = ["types.js", "errors.js", "wire.js", "socket.js"];
/** The name of a class's field or method. */
const MEMBER = /(?<=^ {2}(get |async \*?)?)\w+(?=[(;]| = )/gm;

const sources = new URL("../src/", import.meta.url);
const bundle = new URL("../dist/moorline.js", import.meta.url);

async function wordsIn(names, pattern) {
  const texts = await Promise.all(names.map((name) => readFile(new URL(name, sources), "utf8")));
  return texts.join("\n").match(pattern);
}

// The members of the inner classes get short names. Terser leaves alone those that the platform has too.
const members = await wordsIn(await readdir(sources), MEMBER);
const reserved = [...(await wordsIn(BOUNDARY, /\w+/g)), ...Object.getOwnPropertyNames(Moorline.prototype)];
const { outputFiles } = await build({
  entryPoints: [fileURLToPath(new URL("index.js", sources))],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  write: false,
});
const { code } = await minify(outputFiles[0].text, {
  module: true,
  ecma: 2022,
  compress: { passes: 2, hoist_funs: true },
  mangle: { properties: { regex: new RegExp(`^(${members.join("|")})$`), reserved } },
});

if (!process.argv.includes("--check")) await writeFile(bundle, code);
else if (code !== (await readFile(bundle, "utf8"))) {
  console.error("dist/moorline.js is stale: run `npm run build` in runtime/web");
  process.exitCode = 1;
}
const gzipped = gzipSync(code, { level: 9 }).length;
console.error(`dist/moorline.js: ${code.length} bytes, ${gzipped} gzipped (under ${MOST_GZIPPED} allowed)`);
if (gzipped >= MOST_GZIPPED) process.exitCode = 1;
