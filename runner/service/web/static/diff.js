// Comments on the lines of the tab Changes. A comment stands under its lines for as long as those and their
// neighbours are as they were. Otherwise it stands in the form, with the lines that it was written for.
import { Comments, linesOf, quoteOf, replyOf } from "./review.js";

const ROW = ".diff[tabindex] > :is(.add, .del, .same)";
const boxes = new Map();
let comments = null;
let anchor = null; // The row at which a range begins.
let latest = null; // The comment that Shift and a click extends.
let sending = [];

const change = () => document.querySelector(".change[data-comments]");
const rowsOf = (parent) => [...parent.querySelectorAll(ROW)];
const textOf = (row) => row?.querySelector("code").textContent ?? null;
const factsOf = (row) => ({ old: row.children[0].dataset.n, new: row.children[1].dataset.n, text: textOf(row) });

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function placeOf(rows) {
  const [file, all] = [rows[0].closest(".file"), rowsOf(rows[0].parentElement)];
  const { position, checkout, tree } = change().dataset;
  const around = [all[all.indexOf(rows[0]) - 1], all[all.indexOf(rows.at(-1)) + 1]].map(textOf);
  const query = new URLSearchParams({ tab: "changes", checkout: position, file: file.id.replace("file-", "") });
  if (Number(file.dataset.from)) query.set("from", file.dataset.from);
  return { position, checkout, tree, file: file.id, path: file.dataset.path, rows: rows.map(factsOf), around, link: `?${query}` };
}

function fileOf(comment) {
  return comment.position === change().dataset.position ? document.getElementById(comment.file) : null;
}

function rowsFor(comment) {
  const all = fileOf(comment) ? rowsOf(fileOf(comment)) : [];
  const { old, new: number } = comment.rows[0];
  const at = all.findIndex((row) => row.children[0].dataset.n === old && row.children[1].dataset.n === number);
  if (at < 0) return null;
  const rows = all.slice(at, at + comment.rows.length);
  const [now, then] = [placeOf(rows), comment].map((place) => JSON.stringify([place.rows, place.around]));
  return now === then ? rows : null;
}

// The rows from one to another, as far as they are of one hunk.
function between(from, to) {
  const all = [...to.parentElement.children];
  if (!all.includes(from)) return [to];
  const ends = [all.indexOf(from), all.indexOf(to)].sort((a, b) => a - b);
  const range = all.slice(ends[0], ends[1] + 1);
  return range.some((row) => row.matches(".hunk")) ? [to] : range.filter((row) => row.matches(ROW));
}

function mark(name, rows) {
  for (const row of document.querySelectorAll(`.diff > [${name}]`)) row.removeAttribute(name);
  for (const row of rows) row.setAttribute(name, "");
}

function focusRow(row) {
  row.tabIndex = -1;
  row.focus();
}

function boxFor(comment) {
  if (boxes.has(comment.id)) return boxes.get(comment.id);
  const box = {
    title: element("p", { className: "small muted" }),
    note: element("p", { className: "mark" }),
    quote: element("pre"),
    text: element("p", { className: "prose" }),
    field: element("textarea", { rows: 3, placeholder: "What should change here?" }),
    toggle: element("button", { type: "button", className: "small" }),
    remove: element("button", { type: "button", className: "small danger" }, "Remove"),
    isOpen: false,
  };
  const buttons = element("div", { className: "row" }, box.toggle, box.remove);
  box.node = element("div", { className: "line-comment", id: `comment-${comment.id}` }, box.title, box.note, box.quote, box.text, box.field, buttons);
  box.node.dataset.own = "";
  box.field.addEventListener("input", () => {
    comment.text = box.field.value;
    box.isUnsaved = !comments.save(comment);
    draw();
  });
  box.field.addEventListener("keydown", (event) => {
    if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && (event.ctrlKey || event.metaKey)))) return;
    event.preventDefault();
    event.stopPropagation();
    close(comment, !comment.text.trim());
  });
  box.toggle.addEventListener("click", () => (box.isOpen ? close(comment, !comment.text.trim()) : open(comment)));
  box.remove.addEventListener("click", () => close(comment, true));
  boxes.set(comment.id, box);
  return box;
}

function open(comment) {
  boxFor(comment).isOpen = true;
  latest = comment;
  draw();
  boxFor(comment).field.focus();
}

function close(comment, isRemoved) {
  const row = rowsFor(comment)?.at(-1);
  boxFor(comment).isOpen = false;
  latest = null;
  if (isRemoved) comments.remove(comment);
  draw();
  if (row) focusRow(row);
  else document.querySelector("#review > textarea").focus();
}

function fill(box, comment, isInline) {
  const lines = linesOf(comment);
  const isOutdated = !isInline && comment.checkout === change().dataset.checkout && comment.tree !== change().dataset.tree;
  if (isInline) box.title.textContent = `Your comment on ${lines}, not sent yet`;
  else box.title.replaceChildren(element("a", { href: `${comment.link}#${box.node.id}` }, comment.path), `, ${lines}`);
  box.note.textContent = box.isUnsaved
    ? "This browser cannot keep the comment. Send it before you leave the page."
    : isOutdated
      ? "The diff has changed since you wrote this. It will be sent with the lines as they were."
      : "";
  box.quote.textContent = quoteOf(comment).join("\n");
  box.text.textContent = comment.text;
  if (box.field.value !== comment.text) box.field.value = comment.text;
  box.field.ariaLabel = `Comment on ${comment.path}, ${lines}`;
  box.toggle.textContent = box.isOpen ? "Done" : "Edit";
  box.note.hidden = !box.note.textContent;
  box.quote.hidden = isInline;
  box.text.hidden = box.isOpen;
  box.field.hidden = !box.isOpen;
}

// Nodes that are in place are not touched, since moving one takes its focus.
function arrange(nodes, previous, parent) {
  for (const node of nodes) {
    const next = previous ? previous.nextElementSibling : parent.firstElementChild;
    if (next !== node) parent.insertBefore(node, next);
    previous = node;
  }
}

function draw() {
  if (!change()) return;
  if (!comments) comments = new Comments(change().dataset.task);
  const [focused, list] = [document.activeElement, document.getElementById("review-comments")];
  const [below, listed, commented] = [new Map(), [], []];
  for (const [id, box] of boxes) {
    if (comments.byId.has(id)) continue;
    box.node.remove();
    boxes.delete(id);
  }
  for (const comment of comments.all) {
    const [box, rows] = [boxFor(comment), rowsFor(comment)];
    if (rows && comment.tree !== change().dataset.tree) comments.save(Object.assign(comment, placeOf(rows)));
    fill(box, comment, Boolean(rows));
    if (!rows) {
      listed.push(box.node);
      continue;
    }
    commented.push(...rows);
    below.set(rows.at(-1), [...(below.get(rows.at(-1)) ?? []), box.node]);
    if (!comment.text.trim()) continue;
    box.entry ??= element("p", { className: "review-line" }, element("a", { href: `#${box.node.id}` }), "");
    box.entry.firstChild.textContent = comment.path;
    box.entry.lastChild.nodeValue = `, ${linesOf(comment)}: ${comment.text}`;
    listed.push(box.entry);
  }
  for (const [row, nodes] of below) arrange(nodes, row, row.parentElement);
  for (const node of [...list.children]) if (!listed.includes(node)) node.remove();
  arrange(listed, null, list);
  mark("data-commented", commented);
  drawBar(comments.written.length);
  if (focused !== document.activeElement && focused.isConnected) focused.focus();
}

// The bar leads to the form, so it gives way once that is in view.
const formWatch = new IntersectionObserver((seen) => document.body.classList.toggle("at-review", seen.at(-1).isIntersecting));

function drawBar(count) {
  formWatch.observe(document.getElementById("review"));
  const bar = document.querySelector(".review-bar") ?? element("div", { className: "review-bar" }, element("a", { className: "button primary", href: "#review" }));
  bar.dataset.own = "";
  bar.firstChild.textContent = `Finish your reply (${count} comment${count === 1 ? "" : "s"})`;
  if (!count) bar.remove();
  else if (!bar.isConnected) document.getElementById("diff-files")?.append(bar);
}

function commentOn(rows) {
  mark("data-chosen", []);
  for (const one of comments.all) if (!one.text.trim()) comments.remove(one);
  const known = comments.all.find((one) => one.rows.length === rows.length && rowsFor(one)?.[0] === rows[0]);
  const comment = known ?? { id: `${Date.now()}-${Math.random().toString(16).slice(2)}`, text: "", ...placeOf(rows) };
  comments.save(comment);
  open(comment);
}

document.addEventListener("click", (event) => {
  const row = event.target.closest(`${ROW} > i`)?.parentElement;
  if (!row) return;
  if (event.shiftKey && latest && rowsFor(latest)?.includes(anchor) && between(anchor, row).includes(anchor)) {
    comments.save(Object.assign(latest, placeOf(between(anchor, row))));
    open(latest);
  } else commentOn([(anchor = row)]);
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (!target.matches?.(`${ROW}, .diff[tabindex]`) || event.ctrlKey || event.metaKey || event.altKey) return;
  const all = rowsOf(target.closest(".diff"));
  const at = all.indexOf(target);
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + 20, PageUp: at - 20, Home: 0, End: all.length, Enter: 0 }[key];
  if (to === undefined) return;
  event.preventDefault();
  if (key === "Enter" && at >= 0) return commentOn(target.hasAttribute("data-chosen") ? between(anchor, target) : [target]);
  const row = all[Math.max(0, Math.min(to, all.length - 1))];
  if (!event.shiftKey || at < 0) anchor = row;
  else if (!target.hasAttribute("data-chosen")) anchor = target;
  mark("data-chosen", event.shiftKey ? between(anchor, row) : []);
  focusRow(row);
});

document.addEventListener("formdata", ({ target, formData }) => {
  if (target.id !== "review") return;
  sending = comments.written.map((comment) => [comment, comment.text]);
  formData.set("text", replyOf(formData.get("text"), comments.written, change().dataset.tree));
});

document.addEventListener("covey:sent", ({ target }) => {
  if (target.id !== "review") return;
  for (const [comment, text] of sending) if (comment.text === text) comments.remove(comment);
  draw();
});

addEventListener("storage", ({ key }) => {
  comments?.read(key);
  draw();
});
document.addEventListener("covey:updated", draw);
draw();
if (location.hash.startsWith("#comment-")) document.getElementById(location.hash.slice(1))?.scrollIntoView({ block: "center" });
