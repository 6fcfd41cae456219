// Changes only the nodes that differ, so that open folds, focus, typed text and scroll positions stay.

const LASTING = "[data-fate], [data-lasts]";
// The reader and the scripts set these, and the server knows nothing of them.
const LOCAL = new Set(["open", "style", "aria-busy", "aria-disabled", "data-arrived", "data-left", "data-dropping"]);
// With another value of one of these, a control does something else, and so is another control.
const MEANING = { FORM: ["action"], BUTTON: ["formaction", "name", "value"], A: ["href"], INPUT: ["name"], TEXTAREA: ["name"] };

const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
const isOwn = (node) => isElement(node) && node.hasAttribute("data-own");

function syncAttributes(node, fresh) {
  for (const { name } of [...node.attributes]) {
    const holdsFocus = name === "tabindex" && node === document.activeElement;
    if (!LOCAL.has(name) && !holdsFocus && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (!LOCAL.has(name) && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
}

// Children are matched by id and meaning, and otherwise by their order among nodes of the same name.
function keyed(parent) {
  const seen = new Map();
  const children = new Map();
  for (const child of parent.childNodes) {
    if (isOwn(child)) continue;
    const marks = isElement(child) ? ["id", ...(MEANING[child.nodeName] ?? [])].map((name) => child.getAttribute(name)) : [];
    const name = [child.nodeName, ...marks].join(" ");
    seen.set(name, (seen.get(name) ?? 0) + 1);
    children.set(`${name} ${seen.get(name)}`, child);
  }
  return children;
}

// What must last takes the place of the node that it was in.
function retire(node) {
  if (!isElement(node)) return node.remove();
  const lasting = node.matches(LASTING) ? [node] : [...node.querySelectorAll(LASTING)];
  for (const one of lasting) one.setAttribute("data-left", "");
  if (lasting[0] !== node) node.replaceWith(...lasting.filter((one) => !one.parentElement.closest(LASTING)));
}

export function sync(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!isElement(node)) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.matches("input[name=key]")) return;
  const version = node.getAttribute("data-version");
  syncAttributes(node, fresh);
  if (version !== null && version === fresh.getAttribute("data-version")) return;

  const wanted = keyed(fresh);
  const present = keyed(node);
  for (const [key, child] of present) if (!wanted.has(key)) retire(child);
  const matched = new Set([...wanted.keys()].map((key) => present.get(key)));
  let next = node.firstChild;
  for (const [key, child] of wanted) {
    while (next && !matched.has(next)) next = next.nextSibling;
    const kept = present.get(key);
    if (!kept) {
      node.insertBefore(child, next);
      continue;
    }
    // Moving an element would take its focus, so the text between elements gives way.
    while (next && kept !== next && isElement(kept) && !(isElement(next) && matched.has(next))) next = next.nextSibling;
    if (kept === next) next = next.nextSibling;
    else node.insertBefore(kept, next);
    if (isElement(kept)) kept.removeAttribute("data-left");
    sync(kept, child);
  }
}
