// The page: it sends requests to the worker, and shows what comes back. Text is only ever set as textContent.

import { fetchFile } from "./files.js";
import { drawCurve, drawMatrix } from "./pictures.js";

const $ = (id) => document.getElementById(id);
const listItem = (text) => Object.assign(document.createElement("li"), { textContent: text, dir: "auto" });
const worker = new Worker("worker.js", { type: "module" });
let run = null; // the model in the worker: its text, its number of sentences and its losses. All pictures are of this run.
let askedText = ""; // the text of the run that was last asked for
let goOn = null; // while training, a URL that exists until Stop is pressed

// The worker does one thing at a time, so while it is busy no button can ask for another.
function show(status, isBusy) {
  const wasOnStop = document.activeElement === $("stop");
  $("status").textContent = status;
  $("train").disabled = isBusy;
  $("stop").disabled = !goOn;
  $("search").disabled = $("download").disabled = isBusy || !run;
  if (!isBusy) $("progress").value = 0;
  if (wasOnStop && !isBusy) $("train").focus();
}

function showWhoseModel() {
  if (!run) return;
  const isOld = run.text !== $("sentences").value;
  $("whose").textContent =
    `The pictures, the search and the download are of the model that took ${run.losses.length} steps on ` +
    `${run.count} sentences.${isOld ? " That was your earlier text, and not the text above." : ""}`;
}

function endRun() {
  URL.revokeObjectURL(goOn);
  goOn = null;
}

const replies = {
  ready() {
    if (!goOn) show("Ready.", false);
  },
  started({ shown, count }) {
    run = { text: askedText, count, losses: [] };
    $("shown").replaceChildren(...shown.map(listItem));
    $("hits").replaceChildren();
    $("unknown").textContent = $("loss").textContent = "";
    show("Training…", true);
  },
  step({ step, steps, loss, cosines }) {
    if (step > 0) {
      run.losses.push(loss);
      $("loss").textContent = `The loss is ${loss.toFixed(3)} at step ${step} of ${steps}. It began at ${run.losses[0].toFixed(3)}.`;
    }
    const others = cosines.flatMap((row, i) => row.filter((_, j) => i !== j));
    $("cosine").textContent = `Different sentences average ${(others.reduce((a, b) => a + b) / others.length).toFixed(2)}.`;
    $("progress").value = step / steps;
    drawCurve($("curve"), run.losses, steps);
    drawMatrix($("matrix"), cosines);
    showWhoseModel();
  },
  trained({ isStopped, tooLong }) {
    endRun();
    const note = tooLong ? ` Training cut ${tooLong} of the ${run.count} sentences to 24 tokens.` : "";
    show(`${isStopped ? "Stopped" : "Done"} after step ${run.losses.length}.${note}`, false);
  },
  encoding({ done, count }) {
    $("progress").value = done / count;
    show(`Encoding the sentences: ${done} of ${count}…`, true);
  },
  hits({ hits, unknown }) {
    $("hits").replaceChildren(...hits.map(([score, text]) => listItem(`${text} (${score.toFixed(2)})`)));
    const leftOut = unknown.length ? `The model has never seen these words, so they are left out: ${unknown.join(", ")}` : "";
    $("unknown").textContent = hits.length ? leftOut : "The sentences have none of these words, so the model cannot search for them.";
    show("Searched.", false);
  },
  model({ zip }) {
    const href = URL.createObjectURL(new Blob([zip], { type: "application/zip" }));
    Object.assign(document.createElement("a"), { href, download: "tinyct-encoder.zip" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    show("Downloaded.", false);
  },
  error({ message }) {
    endRun();
    show("", false);
    $("error").textContent = message;
  },
};
worker.onmessage = ({ data }) => replies[data.kind](data);
worker.onerror = () => replies.error({ message: "Python did not load. Run make web, and serve this folder over HTTP." });

function ask(status, request, ...args) {
  $("error").textContent = "";
  $("progress").removeAttribute("value");
  show(status, true);
  worker.postMessage({ request, args, goOn });
}

function onNewText() {
  sessionStorage.setItem("sentences", $("sentences").value.slice(0, 200_000)); // a reload keeps it, in this tab alone
  showWhoseModel();
}

$("training").onsubmit = (event) => {
  event.preventDefault();
  askedText = $("sentences").value;
  goOn = URL.createObjectURL(new Blob());
  ask("Starting…", "train", askedText, $("objective").value, $("temperature").valueAsNumber, $("steps").valueAsNumber);
  $("stop").focus();
};
$("stop").onclick = () => {
  URL.revokeObjectURL(goOn);
  $("status").textContent = "Stopping after this step…";
};
$("searching").onsubmit = (event) => {
  event.preventDefault();
  $("hits").replaceChildren();
  ask("Searching…", "search", $("query").value);
};
$("download").onclick = (event) => {
  if (event.detail < 2) ask("Saving the model…", "download"); // the second click of a double click has detail 2
};
$("sample").onclick = async () => {
  try {
    const sample = await (await fetchFile("sample.txt")).text();
    $("sentences").value = `${$("sentences").value.trim()}\n${sample}`.trim();
    onNewText();
  } catch (error) {
    $("error").textContent = `The sample did not load: ${error.message}.`;
  }
};
$("sentences").oninput = onNewText;
$("sentences").value ||= sessionStorage.getItem("sentences") ?? "";
drawCurve($("curve"), [], $("steps").valueAsNumber);
