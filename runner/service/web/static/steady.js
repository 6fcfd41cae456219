// Keeps what is under the pointer or the focus in its place while the page changes around it.

const CONTROLS = "button, a[href], summary, input, select, textarea";
const ACTING = "button, a.button";
// As with a browser's own prompts, a button that has just come under the pointer takes no click for this long.
const ARMING_MS = 1000;

const main = document.querySelector("main");
let pointer = null;
let isTyping = false;
let arrived = null;
let nudged = null;

const pointedAt = (selector) => (pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(selector)) || null;
const ancestry = (node) => (node && main.contains(node) ? [node, ...ancestry(node.parentElement)] : []);

function isInView(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// Where the page cannot scroll far enough, it gets blank room.
function hold(node, before) {
  const drift = () => node.getBoundingClientRect().top - before.top;
  const room = parseFloat(main.style.paddingTop) || 0;
  if (room) main.style.paddingTop = `${Math.max(0, room - drift())}px`;
  scrollBy(0, drift());
  if (drift() >= 1) {
    document.body.style.minHeight = `${scrollY + innerHeight + drift()}px`;
    scrollBy(0, drift());
  } else if (drift() <= -1) {
    main.style.paddingTop = `${(parseFloat(main.style.paddingTop) || 0) - drift()}px`;
  }
}

function nudge(node, before) {
  node.style.translate = "";
  const shift = before.left - node.getBoundingClientRect().left;
  if (Math.abs(shift) < 1) return;
  node.style.translate = `${shift}px`;
  nudged = node;
}

function disarm(node) {
  arrived?.node.removeAttribute("data-arrived");
  arrived = { node, until: performance.now() + ARMING_MS };
  node.setAttribute("data-arrived", "");
  node.setAttribute("aria-disabled", "true");
  setTimeout(() => node.removeAttribute("aria-disabled"), ARMING_MS);
}

function arm() {
  arrived?.node.removeAttribute("data-arrived");
  arrived = null;
}

// The keyboard goes on from the nearest part that is left, and never from another button.
function refocus(trail) {
  const node = trail.find((one) => one.isConnected && !one.disabled);
  if (!node || node === document.activeElement) return;
  if (!node.matches(CONTROLS)) node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

export function steadily(change) {
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  const pointed = pointedAt(`main :is(${CONTROLS}, form)`);
  const acting = pointedAt(ACTING);
  const label = acting?.textContent;
  const inUse = focused?.matches(CONTROLS) && isInView(focused) ? focused : null;
  // Whoever types is looking at the focus, wherever the pointer was left.
  const anchor = isTyping ? (inUse ?? pointed) : (pointed ?? inUse);
  const places = ancestry(anchor).map((node) => [node, node.getBoundingClientRect()]);
  const trail = ancestry(focused);

  change();

  if (!main.contains(document.activeElement) || document.activeElement.disabled) refocus(trail);
  const [kept, before] = places.find(([node]) => node.isConnected && node !== main && node.getClientRects().length) ?? [];
  if (kept) hold(kept, before);
  else if (!anchor) main.style.paddingTop = document.body.style.minHeight = "";
  if (kept && kept === acting) nudge(kept, before);
  const now = pointedAt(ACTING);
  if (now && (now !== acting || now.textContent !== label)) disarm(now);
}

function track(event) {
  pointer = event.pointerType === "touch" ? null : { x: event.clientX, y: event.clientY };
}

// A pointer that has not moved since the page came is known only by this.
addEventListener("pointerover", track);
addEventListener("pointermove", (event) => {
  track(event);
  isTyping = false;
  if (arrived && performance.now() >= arrived.until) arm();
  if (nudged && !nudged.contains(event.target)) {
    nudged.style.translate = "";
    nudged = null;
  }
});
document.documentElement.addEventListener("pointerleave", () => (pointer = null));
addEventListener("keydown", () => (isTyping = true));
addEventListener(
  "click",
  (event) => {
    const isByKey = event.detail === 0;
    if (isByKey || !arrived?.node.contains(event.target)) return;
    event.preventDefault();
    event.stopPropagation();
    if (performance.now() >= arrived.until) arm();
  },
  { capture: true },
);
