// `write` compresses the build into the server's crate. `check` fails unless what is there is this build.
// It compares the contents, since releases of zlib compress differently.

import { readFileSync, writeFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";

const MAX_BYTES = 400_000;

let bytes = 0;
for (const name of ["studio.js", "studio.css", "licenses.txt"]) {
  const built = readFileSync(`dist/${name}`);
  const path = `../server/src/studio/bundle/${name}.gz`;
  if (!gunzipSync(readFileSync(path)).equals(built)) {
    if (process.argv[2] !== "write") {
      throw new Error(`${path} does not match its sources; run "npm run build" in studio/`);
    }
    writeFileSync(path, gzipSync(built, { level: 9 }));
  }
  bytes += readFileSync(path).length;
}
if (bytes > MAX_BYTES) {
  throw new Error(`the bundle has ${bytes} bytes, and may have ${MAX_BYTES}`);
}
