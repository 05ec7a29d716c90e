// Runs trainer.py away from the page, so that the page never waits for it.

import { fetchFile } from "./files.js";
import { startPython } from "./python.js";

async function start() {
  const python = await startPython();
  python.runPython(await (await fetchFile("trainer.py")).text());
  postMessage({ kind: "ready" });
  return python;
}

// A worker gets no message while Python runs. So the page says Stop by revoking a URL, which it can look at.
function exists(url) {
  try {
    const request = new XMLHttpRequest();
    request.open("GET", url, false);
    request.send();
    return request.status === 200;
  } catch {
    return false;
  }
}

function fail(message) {
  postMessage({ kind: "error", message });
}

const starting = start().catch((error) => void fail(`Python did not load: ${error.message.trim().split("\n").at(-1)}. Has make web been run?`));

onmessage = async ({ data: { request, args, goOn } }) => {
  const python = await starting;
  if (!python) return fail("Python did not load. Reload the page to try again.");
  const send = (reply) => postMessage(reply.toJs({ dict_converter: Object.fromEntries }));
  try {
    python.globals.get("answer")(request, python.toPy(args), send, () => exists(goOn));
  } catch (error) {
    fail(`Python failed: ${error.message.trim().split("\n").at(-1)}`);
  }
};
