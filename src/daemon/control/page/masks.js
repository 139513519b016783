// Masks over the raw picture: drawn by dragging, and removed by their cross.

import { byId, element, setList } from "./common.js";

// In screen pixels. Anything smaller was a tap.
const SMALLEST = 6;
// A corner this near an edge, as a share of the picture, is meant to be on it: a finger can't start there.
const SNAP = 0.025;

const round = (share) => Math.round(share * 1000) / 1000;

function place(box, { x, y, width, height }) {
  const shares = { left: x, top: y, width: Math.min(width, 1 - x), height: Math.min(height, 1 - y) };
  for (const [side, share] of Object.entries(shares)) box.style[side] = `${100 * share}%`;
  return box;
}

// `current` gives the masks as they are, and `replace` asks for others. Returns the function that shows them.
export function startMasks(current, replace) {
  const area = byId("masks");
  let drag = null;

  function pointAt(event) {
    const { left, top, width, height } = area.getBoundingClientRect();
    const snap = (share) => (share < SNAP ? 0 : share > 1 - SNAP ? 1 : round(share));
    return [snap((event.clientX - left) / width), snap((event.clientY - top) / height)];
  }

  function dragged(event) {
    const [[x0, y0], [x1, y1]] = [drag.start, pointAt(event)];
    return { x: Math.min(x0, x1), y: Math.min(y0, y1), width: round(Math.abs(x1 - x0)), height: round(Math.abs(y1 - y0)) };
  }

  byId("draw").onclick = () => {
    const drawing = area.classList.toggle("drawing");
    byId("draw").setAttribute("aria-pressed", drawing);
    byId("hint").hidden = !drawing;
    if (drawing) area.scrollIntoView({ block: "nearest" });
  };
  area.onpointerdown = (event) => {
    if (drag || event.button !== 0 || !area.classList.contains("drawing") || event.target.closest("button")) return;
    area.setPointerCapture(event.pointerId);
    drag = { pointer: event.pointerId, start: pointAt(event), box: element("div") };
  };
  area.onpointermove = (event) => {
    if (drag?.pointer === event.pointerId) area.append(place(drag.box, dragged(event)));
  };
  area.onpointerup = area.onpointercancel = (event) => {
    if (drag?.pointer !== event.pointerId) return;
    const mask = dragged(event);
    drag.box.remove();
    drag = null;
    const isLarge = Math.min(mask.width * area.clientWidth, mask.height * area.clientHeight) >= SMALLEST;
    if (event.type === "pointerup" && isLarge) replace([...current(), mask]);
  };

  return () =>
    setList("masks", current().map(({ x, y, width, height }) => ({ x, y, width, height })), (mask, index) => {
      const remove = () => replace(current().filter((_, other) => other !== index));
      const cross = element("button", { ariaLabel: `Remove mask ${index + 1}`, onclick: remove }, "×");
      return place(element("div", {}, cross), mask);
    });
}
