// Start Python with NumPy, tqdm and tinyct, all from the folder that build.py fills.

import { fetchFile } from "./files.js";

const RUNTIME = ["pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip", "pyodide-lock.json"];

export async function startPython() {
  const runtime = new URL("runtime/", import.meta.url);
  const wheels = await (await fetchFile(new URL("wheels.json", runtime))).json();
  // Pyodide waits for ever for a file that is missing, so each is asked for first.
  await Promise.all([...RUNTIME, ...wheels].map((name) => fetchFile(new URL(name, runtime), { method: "HEAD" })));
  const { loadPyodide } = await import(new URL("pyodide.mjs", runtime));
  const python = await loadPyodide({ indexURL: runtime.href, packageBaseUrl: runtime.href });
  await python.loadPackage(wheels.map((name) => new URL(name, runtime).href));
  return python;
}
