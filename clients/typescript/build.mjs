// Compiles src into dist. `npm pack path/to/here` runs this without installing the compiler, so it
// fetches that itself.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));

const manifest = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
const isInstalled = ([name, version]) =>
  existsSync(`node_modules/${name}/package.json`) &&
  manifest(`node_modules/${name}`).version === version;

function run(program, ...args) {
  // Standard output is left to npm, whose caller may be reading a file name from it.
  execFileSync(program, args, { stdio: ["ignore", 2, 2] });
}

if (!Object.entries(manifest(".").devDependencies).every(isInstalled)) {
  // The npm that runs this passes its own flags down, so each that matters is set here.
  const here = ["--prefix=.", "--global=false", "--include=dev", "--dry-run=false"];
  const plain = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"];
  run("npm", "install", ...here, ...plain);
}
rmSync("dist", { recursive: true, force: true });
run(process.execPath, "node_modules/typescript/bin/tsc");
// A browser loads only ES modules. This build has no types of Node's, so any use of Node fails it.
run(process.execPath, "node_modules/typescript/bin/tsc", "--project", "tsconfig.browser.json");
writeFileSync("dist/browser/package.json", '{ "type": "module" }\n');
