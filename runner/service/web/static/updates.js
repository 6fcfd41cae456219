// Keeps a page current by asking for it again.
import { announce } from "./dom.js";
import { leave } from "./drafts.js";
import { steadily } from "./steady.js";
import { sync } from "./sync.js";
import { markForms, showDrafts } from "./unsent.js";

const PAUSE_MS = 1500;
const PATIENCE_MS = 30000;
const main = document.querySelector("main");
let version = null;
let latest = Promise.resolve();

async function load(address, headers = {}) {
  const response = await fetch(address, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 304) return {};
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status === 401 || (response.ok && page.body.dataset.user !== document.body.dataset.user)) {
    leave();
    return {};
  }
  if (!response.ok) throw new Error(`The service answers with error ${response.status}`);
  return { page, tag: response.headers.get("ETag") };
}

// A card that has left the page stays where it was, and `data-fate` is the page that says what became of it.
async function fates() {
  const cards = [...main.querySelectorAll("[data-left][data-fate]:not([data-final])")];
  return Promise.all(cards.map(async (card) => [card, (await load(card.dataset.fate)).page?.getElementById(card.id)]));
}

const spoken = () =>
  new Map([...main.querySelectorAll("[data-announce]")].map((node) => [node.id, node.textContent.trim().replace(/\s+/g, " ")]));

function apply(pairs, title = document.title) {
  const before = spoken();
  steadily(() => {
    const places = markForms();
    for (const [node, fresh] of pairs) if (fresh) sync(node, fresh);
    showDrafts(places);
  });
  const news = [...spoken()].filter(([id, text]) => text && before.get(id) !== text).map(([, text]) => text);
  if (!news.length && title !== document.title) news.push(title);
  if (news.length) announce(news.join(". "));
  document.title = title;
  document.dispatchEvent(new Event("covey:updated"));
}

async function update() {
  let problem = "";
  try {
    const { page, tag } = await load(location.href, version ? { "If-None-Match": version } : {});
    if (page) {
      apply([[main, page.querySelector("main")]], page.title);
      version = tag;
    }
    const cards = await fates();
    if (cards.length) apply(cards);
  } catch (error) {
    const cause = error instanceof TypeError || error instanceof DOMException ? "No connection" : error.message;
    problem = `${cause}: this page may be out of date`;
  }
  const indicator = document.getElementById("connection");
  if (indicator.textContent !== problem) steadily(() => (indicator.textContent = problem));
}

// One at a time, so that an older answer never replaces a newer one.
export const refresh = () => (latest = latest.then(update));

export function follow() {
  async function again() {
    const began = performance.now();
    if (!document.hidden) await refresh();
    // A slow answer means a busy service, which is then asked less often.
    setTimeout(again, Math.max(PAUSE_MS, 4 * Math.min(performance.now() - began, 5000)));
  }
  setTimeout(again, PAUSE_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
