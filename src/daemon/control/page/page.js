// Keeps the page in step with the daemon, and sends what the user changes.

import { Refusal, byId, element, press, request, setFacts, setList, setText, sleep } from "./common.js";
import { showFigures } from "./figures.js";
import { startMasks } from "./masks.js";
import { pictureAge, runPreview } from "./preview.js";

const POLL_MILLIS = 250;
// The least time between two changes, while a slider is dragged.
const SEND_MILLIS = 120;
const SLIDERS = {
  smoothing: (value) => value.toFixed(2),
  crop: (value) => `${Math.round(100 * value)}%`,
  zoom: (value) => `${value.toFixed(1)}×`,
};

const state = {
  cameras: [],
  limits: {},
  // Why the daemon can't be heard, if it can't.
  lost: null,
  isPaused: false,
  form: "toml",
  // The changes that the daemon has not answered yet. The first is on its way.
  queue: [],
  answers: 0,
};

const chosen = () => state.cameras.find(({ name }) => `#${name}` === location.hash) ?? state.cameras[0];

// With what is on its way, so that a control never snaps back under the user's finger.
function settings() {
  const unanswered = state.queue.filter(({ camera }) => camera === chosen().name).map(({ keys }) => keys);
  return Object.assign({}, chosen().settings, ...unanswered);
}

let refusalTimer;
function showRefusal(reason) {
  Object.assign(byId("refusal"), { textContent: reason, hidden: false });
  clearTimeout(refusalTimer);
  refusalTimer = setTimeout(() => (byId("refusal").hidden = true), 6000);
}

async function change(keys) {
  const [camera, last] = [chosen().name, state.queue.slice(1).at(-1)];
  const isSuperseded = last?.camera === camera && Object.keys(last.keys).join() === Object.keys(keys).join();
  if (isSuperseded) last.keys = keys;
  else state.queue.push({ camera, keys });
  showControls();
  if (state.queue.length > 1) return;
  while (state.queue.length) {
    const [next] = state.queue;
    try {
      const status = await request(`/${next.camera}`, { method: "POST", body: JSON.stringify(next.keys) });
      state.cameras = state.cameras.map((known) => (known.name === status.name ? status : known));
      await sleep(SEND_MILLIS);
    } catch (error) {
      showRefusal(error instanceof Refusal ? error.message : "The daemon did not answer.");
      // An order must not arrive long after it was given.
      if (!(error instanceof Refusal)) state.queue.length = 1;
    }
    state.answers += 1;
    state.queue.shift();
    showControls();
  }
}

const showMasks = startMasks(() => settings().masks, (masks) => change({ masks }));

function showControls() {
  const now = settings();
  press("mode", now.mode);
  for (const id of [...Object.keys(SLIDERS), "bitrate"]) [byId(id).min, byId(id).max] = state.limits[id];
  for (const [id, format] of Object.entries(SLIDERS)) {
    byId(id).value = now[id];
    byId(id).previousElementSibling.value = format(now[id]);
  }
  byId("bitrate-row").hidden = now.bitrate === undefined;
  if (document.activeElement !== byId("bitrate")) byId("bitrate").value = now.bitrate ?? "";
  byId("record").disabled = now.recording === undefined;
  byId("record").title = now.recording === undefined ? "This camera has no record output" : "";
  byId("record").setAttribute("aria-pressed", now.recording === true);
  setText("record", now.recording ? "Stop recording" : "Record");
  showMasks();
  press("form", state.form);
  byId("keep").className = state.form;
  setText("keep", chosen().keep[state.form]);
}

function showCover() {
  const camera = chosen();
  const isFresh = pictureAge(camera?.name) < Math.max(1000, 3000 / (camera?.input?.fps ?? 30));
  const reasons = [
    [state.lost, "No connection"],
    [state.isPaused, "Preview paused"],
    [camera?.signal === "missing", "No signal"],
    [!isFresh, "Waiting for video"],
  ];
  const reason = reasons.find(([applies]) => applies);
  if (reason) byId("pictures").dataset.cover = reason[1];
  else delete byId("pictures").dataset.cover;
}

function show() {
  const camera = state.lost ? null : chosen();
  setText("health", !camera ? "No connection" : camera.healthy ? "Healthy" : "Fault");
  byId("health").className = camera?.healthy ? "good" : "ill";
  setList("faults", camera?.faults ?? [state.lost], (fault) => element("li", {}, fault));
  byId("actions").disabled = byId("tuning").disabled = !camera;
  showFigures(camera);
  showCover();
  if (!camera) return;

  const tabs = state.cameras.map(({ name, healthy }) => ({ name, healthy }));
  setList("cameras", tabs.length > 1 ? tabs : [], ({ name, healthy }) =>
    element("button", { value: name, className: healthy ? "" : "ill", onclick: () => (location.hash = name) }, name),
  );
  press("cameras", camera.name);
  const { input, backend } = camera;
  const facts = [tabs.length === 1 && camera.name, input?.label?.toLowerCase()];
  facts.push(input && `${input.width}×${input.height} at ${+input.fps.toFixed(2)} fps`, backend);
  setFacts("summary", facts);
  document.title = `${camera.name} · evenkeel`;
  showControls();
}

async function poll() {
  for (; ; await sleep(POLL_MILLIS)) {
    if (document.hidden) continue;
    const answers = state.answers;
    try {
      const status = await request("");
      // It may be older than the answer to a change.
      if (answers !== state.answers) continue;
      Object.assign(state, status, { lost: null });
    } catch (error) {
      state.lost = error instanceof Refusal ? error.message : "The daemon does not answer. Trying again.";
    }
    show();
  }
}

for (const button of byId("mode").children) button.onclick = () => change({ mode: button.value });
for (const id of Object.keys(SLIDERS)) byId(id).oninput = () => change({ [id]: byId(id).valueAsNumber });
byId("bitrate").onchange = () => change({ bitrate: byId("bitrate").valueAsNumber });
byId("recentre").onclick = () => change({ recentre: true });
byId("record").onclick = () => change({ recording: !settings().recording });
byId("pause").onclick = () => {
  byId("pause").setAttribute("aria-pressed", (state.isPaused = !state.isPaused));
  showCover();
};
for (const button of byId("form").children) {
  button.onclick = () => {
    state.form = button.value;
    if (chosen()) showControls();
  };
}
// The newer clipboard interface is missing from pages that come without TLS.
byId("copy").onclick = async () => {
  getSelection().selectAllChildren(byId("keep"));
  setText("copy", document.execCommand("copy") ? "Copied" : "Selected");
  await sleep(1500);
  setText("copy", "Copy");
};
addEventListener("hashchange", () => chosen() && show());

poll();
setInterval(showCover, POLL_MILLIS);
runPreview(() => !document.hidden && !state.isPaused && !state.lost && chosen()?.name, showCover);
