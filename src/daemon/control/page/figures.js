// The numbers, the chart of shake, and the list of outputs.

import { byId, element, setFacts, setList, setText } from "./common.js";

const CHART = { width: 300, height: 60, millis: 30000 };
// A longer wait between two samples is a gap in the chart.
const GAP_MILLIS = 3000;

let history = { camera: null, samples: [] };

const count = (number) => number.toLocaleString("en");
const millis = (time) => `${time.toFixed(time < 100 ? 1 : 0)} ms`;
const shake = (pixels) => pixels?.toFixed(pixels < 10 ? 2 : 1) ?? "–";

function showShare(id, share, isWorrying) {
  setText(id, share === undefined ? "–" : `${Math.round(100 * share)}%`);
  byId(`${id}-bar`).style.width = `${100 * (share ?? 0)}%`;
  byId(`${id}-bar`).classList.toggle("warn", isWorrying);
}

// The frame rate that comes out, over the last few seconds.
function recentPace() {
  const last = history.samples.at(-1);
  const first = history.samples.find(({ time }) => last.time - time < GAP_MILLIS);
  const [shown, lost] = ["stabilized", "skipped"].map((key) => last.frames[key] - first.frames[key]);
  if (last.time - first.time < 1000 || shown < 0) return null;
  return { fps: Math.round((1000 * shown) / (last.time - first.time)), isDropping: lost > shown / 20 };
}

function showChart(camera) {
  const [now, { name, motion, frames }] = [performance.now(), camera ?? {}];
  if (camera && history.camera !== name) history = { camera: name, samples: [] };
  if (motion) history.samples.push({ time: now, before: motion.shake_before, after: motion.shake_after, frames });
  const samples = (history.samples = history.samples.filter(({ time }) => now - time < CHART.millis));
  const top = 1.1 * Math.max(0.1, ...samples.flatMap(({ before, after }) => [before, after]));
  const span = Math.max(CHART.millis / 6, now - (samples[0]?.time ?? now));
  const runs = [];
  samples.forEach((sample, index) => {
    if (index === 0 || sample.time - samples[index - 1].time > GAP_MILLIS) runs.push([]);
    runs.at(-1).push(sample);
  });
  const x = ({ time }) => CHART.width * (1 - (now - time) / span);
  for (const key of ["before", "after"]) {
    const line = (run) => `M${run.map((sample) => `${x(sample)},${(CHART.height - 1) * (1 - sample[key] / top)}`).join("L")}`;
    byId(`${key}-line`).setAttribute("d", runs.map(line).join(""));
    byId(`${key}-area`).setAttribute("d", runs.map((run) => `${line(run)}V${CHART.height}H${x(run[0])}Z`).join(""));
  }
}

function showOutputs(outputs) {
  const heads = outputs.map(({ name, picture, target, active }) => ({ name, picture, target, active }));
  setList("outputs", heads.length ? heads : [null], (output, index) => {
    if (!output) return element("li", { className: "note" }, "None. The video goes only to this page.");
    return element(
      "li",
      {},
      element("b", { className: output.active ? "active" : "" }, output.name),
      element("span", { className: "note" }, ` ${output.picture}${output.active ? "" : ", idle"}`),
      element("p", {}, output.target),
      element("p", { className: "note", id: `output-${index}` }),
    );
  });
  outputs.forEach(({ size, codec, clients, latency_ms, dropped }, index) => {
    const facts = [size?.join("×"), codec, clients !== null && `${clients} watching`];
    facts.push(latency_ms && `${millis(latency_ms.p50)} from capture`, `${count(dropped)} dropped`);
    setFacts(`output-${index}`, facts);
  });
}

// With no camera, every figure is blanked, so that none is stale.
export function showFigures(camera) {
  const motion = camera?.motion;
  setText("before", shake(motion?.shake_before));
  setText("after", shake(motion?.shake_after));
  const removed = motion?.shake_before > 0.01 ? Math.round(100 * (1 - motion.shake_after / motion.shake_before)) : 0;
  setText("removed", removed > 0 ? `${removed}% taken out` : "before and after");
  showChart(camera);
  showShare("margin", motion?.margin_used, motion?.margin_used > 0.9);
  showShare("confidence", motion?.confidence, motion?.confidence < 0.5);

  const latency = motion && camera.latency_ms;
  setText("latency", latency ? millis(latency.p50) : "–");
  setFacts("latency-note", [latency && `p99 ${millis(latency.p99)}`]);
  setText("drops", camera ? count(camera.frames.skipped + camera.frames.damaged) : "–");
  const pace = motion && recentPace();
  setFacts("drops-note", [camera && `of ${count(camera.frames.captured + camera.frames.damaged)}`, pace && `${pace.fps} fps`]);
  byId("drops").classList.toggle("warn", Boolean(pace?.isDropping));
  if (camera) showOutputs(camera.outputs);
}
