// Start Python with NumPy, tqdm and tinyct, all from the folder that build.py fills.

export async function startPython() {
  const runtime = new URL("runtime/", import.meta.url);
  const { loadPyodide } = await import(new URL("pyodide.mjs", runtime));
  const python = await loadPyodide({ indexURL: runtime.href, packageBaseUrl: runtime.href });
  const wheels = await (await fetch(new URL("wheels.json", runtime))).json();
  await python.loadPackage(wheels.map((name) => new URL(name, runtime).href));
  return python;
}
