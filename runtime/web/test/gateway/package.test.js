// The tarball, as a new user gets it: installed in a project outside this repository.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cp, mkdir, mkdtemp, readdir, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { startGateway } from "../support/gateway.js";

const source = fileURLToPath(new URL("../..", import.meta.url));
const project = await mkdtemp(join(tmpdir(), "moorline-project-"));
after(() => rm(project, { recursive: true }));

/** Gives what a program printed, which is also the message if it fails. */
const run = (program, args, cwd = project) =>
  promisify(execFile)(program, args, { cwd, timeout: 120e3 }).then(
    ({ stdout }) => stdout,
    ({ message, stdout }) => assert.fail(message + stdout),
  );

test("the packed client installs alone, type-checks in a strict project and works in Node", async (t) => {
  await run("npm", ["pack", "--pack-destination", project], source);
  const [tarball] = await readdir(project);
  await writeFile(join(project, "package.json"), '{"type":"module"}');
  await run("npm", ["install", "--offline", "--no-audit", `./${tarball}`]);
  assert.deepEqual(await readdir(join(project, "node_modules")), [".package-lock.json", "moorline"]);

  await mkdir(join(project, "node_modules/@types"));
  for (const name of ["ws", "react", "@types/ws", "@types/node", "@types/react"]) {
    await symlink(join(source, "node_modules", name), join(project, "node_modules", name));
  }
  await cp(join(source, "test/project"), project, { recursive: true });
  await run(join(source, "node_modules/.bin/tsc"), []);

  const gateway = await startGateway();
  t.after(() => gateway.stop());
  const printed = await run(process.execPath, ["main.js", gateway.url, gateway.token("alice")]);
  assert.equal(printed, "1 rope from alice\ninvalid\nfunction\n");
});
