// What the parts of the page share. The daemon's words only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export const sleep = (millis) => new Promise((wake) => setTimeout(wake, millis));

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Leaves text that has not changed alone, so that it stays selected and is not announced again.
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

// Those that are known, with line breaks only between them.
export function setFacts(id, facts) {
  setText(id, facts.filter(Boolean).map((fact) => fact.replaceAll(" ", "\u00a0")).join(" · "));
}

// A list is rebuilt only when its items differ.
const listed = new Map();
export function setList(id, items, make) {
  const key = JSON.stringify(items);
  if (listed.get(id) !== key) byId(id).replaceChildren(...items.map(make));
  listed.set(id, key);
}

export function press(group, value) {
  for (const button of byId(group).children) button.setAttribute("aria-pressed", button.value === value);
}

export class Refusal extends Error {}

// Resolves to the body, as `read` takes it.
export async function request(path, options = {}, read = (answer) => answer.json()) {
  // The page's own URL may hold a login, which `fetch` would refuse.
  const url = new URL(`api/cameras${path}`, location.origin + location.pathname);
  const answer = await fetch(url, { ...options, signal: AbortSignal.timeout(4000) });
  if (!answer.ok) throw new Refusal((await answer.json()).error);
  return read(answer);
}
