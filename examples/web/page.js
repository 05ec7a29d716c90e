// The page: it sends requests to the worker, and draws what comes back. Text is only ever set as textContent.

const $ = (id) => document.getElementById(id);
const worker = new Worker("worker.js", { type: "module" });
let losses = [];
let hasModel = false;
let goOn = null; // while training, a URL that exists until Stop is pressed

function show(status, isBusy) {
  const wasOnStop = document.activeElement === $("stop");
  $("status").textContent = status;
  $("train").disabled = isBusy;
  $("stop").disabled = !goOn;
  $("search").disabled = $("download").disabled = isBusy || !hasModel;
  if (wasOnStop && !isBusy) $("train").focus();
}

function endRun() {
  URL.revokeObjectURL(goOn);
  goOn = null;
  $("progress").value = $("progress").value; // a bar with no value would go on moving
}

const replies = {
  ready() {
    if (goOn) return;
    $("progress").value = 0;
    show("Ready.", false);
  },
  step({ step, steps, loss, cosines }) {
    hasModel = true;
    $("progress").value = step / steps;
    drawMatrix(cosines);
    if (step === 0) return show("Training…", true);
    losses.push(loss);
    drawCurve(steps);
    $("loss").textContent = `Loss ${loss.toFixed(3)} at step ${step} of ${steps}; it began at ${losses[0].toFixed(3)}`;
  },
  trained({ isStopped, notes }) {
    endRun();
    show([`${isStopped ? "Stopped" : "Done"} after step ${losses.length}.`, ...notes].join(" "), false);
  },
  hits({ hits }) {
    const item = ([score, text]) => Object.assign(document.createElement("li"), { textContent: `${text} (${score.toFixed(2)})` });
    $("hits").replaceChildren(...hits.map(item));
  },
  model({ zip }) {
    const href = URL.createObjectURL(new Blob([zip], { type: "application/zip" }));
    Object.assign(document.createElement("a"), { href, download: "tinyct-encoder.zip" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  },
  error({ message }) {
    endRun();
    show("", false);
    $("error").textContent = message;
  },
};
worker.onmessage = ({ data }) => replies[data.kind](data);
worker.onerror = () => replies.error({ message: "Python did not load. Run make web, and serve this folder over HTTP." });

function ask(request, ...args) {
  $("error").textContent = "";
  worker.postMessage({ request, args, goOn });
}

$("training").onsubmit = (event) => {
  event.preventDefault();
  losses = [];
  goOn = URL.createObjectURL(new Blob());
  $("hits").replaceChildren();
  $("progress").removeAttribute("value");
  show("Starting…", true);
  $("stop").focus();
  ask("train", $("sentences").value, $("objective").value, $("temperature").valueAsNumber, $("steps").valueAsNumber);
};
$("stop").onclick = () => {
  URL.revokeObjectURL(goOn);
  $("status").textContent = "Stopping after this step…";
};
$("searching").onsubmit = (event) => {
  event.preventDefault();
  ask("search", $("query").value);
};
$("download").onclick = () => ask("download");
$("sample").onclick = async () => {
  const sample = await (await fetch("sample.txt")).text();
  $("sentences").value = `${$("sentences").value.trim()}\n${sample}`.trim();
};

function cleared(id) {
  const pen = $(id).getContext("2d");
  pen.reset();
  return [pen, $(id).width];
}

function drawCurve(steps) {
  const [pen, size] = cleared("curve");
  const top = 1.05 * Math.max(...losses, 1e-6);
  losses.forEach((loss, n) => pen.lineTo((size * (n + 0.5)) / steps, size * (1 - loss / top)));
  Object.assign(pen, { lineWidth: 3, strokeStyle: "#1565c0" }).stroke();
}

function drawMatrix(cosines) {
  const [pen, size] = cleared("matrix");
  const cell = size / cosines.length;
  let others = 0;
  cosines.forEach((row, i) =>
    row.forEach((cosine, j) => {
      pen.fillStyle = `rgb(${cosine > 0 ? "21 101 192" : "198 40 40"} / ${Math.abs(cosine)})`;
      pen.fillRect(j * cell, i * cell, cell, cell);
      if (i !== j) others += cosine / (cosines.length * (cosines.length - 1));
    }),
  );
  $("cosine").textContent =
    `The cosines of the first ${cosines.length} sentences: blue is 1, white 0 and red −1. ` +
    `Different ones average ${others.toFixed(2)}`;
}
