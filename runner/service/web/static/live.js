// Keeps a page current. It asks for the page again and changes only the nodes that differ, so that open
// folds, focus, typed text and scroll positions stay. Every page also works without this file.
"use strict";

const PAUSE_MS = 1500;
let version = null;
let lastPage = null;

function syncAttributes(node, fresh) {
  const readers = (name) => name === "open" || (name === "style" && node.tagName === "TEXTAREA");
  for (const { name } of [...node.attributes]) {
    if (!readers(name) && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (!readers(name) && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
}

// Children are matched by id, and those without one by their order among nodes of the same name.
function keyed(parent) {
  const seen = new Map();
  return [...parent.childNodes].map((child) => {
    const name = `${child.nodeName}#${child.id || ""}`;
    seen.set(name, (seen.get(name) || 0) + 1);
    return [`${name} ${seen.get(name)}`, child];
  });
}

function sync(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  syncAttributes(node, fresh);
  const wanted = new Map(keyed(fresh));
  const present = new Map(keyed(node));
  for (const [key, child] of present) if (!wanted.has(key)) child.remove();
  let next = node.firstChild;
  for (const [key, child] of wanted) {
    const kept = present.get(key);
    if (!kept) {
      node.insertBefore(child, next);
      continue;
    }
    // Moving an element would take its focus, so the text between elements gives way.
    while (kept !== next && kept.nodeType === Node.ELEMENT_NODE && next?.nodeType === Node.TEXT_NODE) {
      next = next.nextSibling;
    }
    if (kept === next) next = next.nextSibling;
    else node.insertBefore(kept, next);
    sync(kept, child);
  }
}

async function refresh() {
  const response = await fetch(location.href, { headers: version ? { "If-None-Match": version } : {} });
  if (response.status === 304) return;
  if (!response.ok) throw new Error(response.status === 401 ? "Signed out" : `Error ${response.status}`);
  const text = await response.text();
  version = response.headers.get("ETag");
  if (text === lastPage) return;
  lastPage = text;
  const page = new DOMParser().parseFromString(text, "text/html");
  document.title = page.title;
  sync(document.querySelector("main"), page.querySelector("main"));
}

function report(problem) {
  const indicator = document.getElementById("connection");
  const text = problem ? `${problem}: this page may be out of date` : "";
  if (indicator.textContent !== text) indicator.textContent = text;
}

async function follow() {
  const began = performance.now();
  try {
    if (!document.hidden) await refresh();
    report(null);
  } catch (error) {
    report(error instanceof TypeError ? "No connection" : error.message);
  }
  // A slow answer means a busy service, which is then asked less often.
  setTimeout(follow, Math.max(PAUSE_MS, 4 * Math.min(performance.now() - began, 5000)));
}

function reveal() {
  let fold = document.getElementById(location.hash.slice(1));
  for (; fold instanceof HTMLDetailsElement; fold = fold.parentElement.closest("details")) fold.open = true;
}

addEventListener("hashchange", reveal);
reveal();
if (document.body.hasAttribute("data-live")) setTimeout(follow, PAUSE_MS);
