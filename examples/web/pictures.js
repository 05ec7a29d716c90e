// The two pictures: the loss at each step, and the cosines of the first sentences.

const BLUE = "21 101 192";
const RED = "198 40 40";

function cleared(canvas) {
  const pen = canvas.getContext("2d");
  pen.reset();
  return Object.assign(pen, { font: "22px sans-serif", textAlign: "center", textBaseline: "middle" });
}

export function drawCurve(canvas, losses, steps) {
  const pen = cleared(canvas);
  const [left, right, top, bottom] = [80, canvas.width - 30, 20, canvas.height - 64];
  const highest = Math.ceil(Math.max(...losses, 1));
  const x = (step) => left + ((right - left) * step) / steps;
  const y = (loss) => bottom - ((bottom - top) * loss) / highest;

  pen.stroke(new Path2D(`M${left} ${top} V${bottom} H${right}`));
  for (const step of new Set([0, Math.round(steps / 2), steps])) pen.fillText(step, x(step), bottom + 18);
  for (const loss of [0, highest / 2, highest]) pen.fillText(loss, left - 24, y(loss));
  pen.fillText("Step", (left + right) / 2, bottom + 46);
  pen.save();
  pen.rotate(-Math.PI / 2);
  pen.fillText("Loss", -(top + bottom) / 2, 16);
  pen.restore();

  Object.assign(pen, { lineWidth: 3, strokeStyle: `rgb(${BLUE})`, fillStyle: `rgb(${BLUE})` });
  losses.forEach((loss, n) => pen.lineTo(x(n + 1), y(loss)));
  pen.stroke();
  if (losses.length) pen.fillRect(x(losses.length) - 5, y(losses.at(-1)) - 5, 10, 10); // so that one step shows too
}

export function drawMatrix(canvas, cosines) {
  const pen = cleared(canvas);
  const margin = 36;
  const cell = (canvas.width - margin) / cosines.length;
  const middle = (n) => margin + (n + 0.5) * cell;
  cosines.forEach((row, i) => {
    pen.fillStyle = "black";
    pen.fillText(i + 1, margin / 2, middle(i));
    pen.fillText(i + 1, middle(i), margin / 2);
    row.forEach((cosine, j) => {
      pen.fillStyle = `rgb(${cosine > 0 ? BLUE : RED} / ${Math.abs(cosine)})`;
      pen.fillRect(margin + j * cell, margin + i * cell, cell, cell);
    });
  });
}
