// Files that are picked, pasted or dropped add up in their form.
import { announce } from "./dom.js";
import { filesOf } from "./drafts.js";
import { choose, isPostForm, nameOf, pickerOf, postForms, say } from "./fields.js";

const isSame = (one, other) => ["name", "size", "lastModified"].every((key) => one[key] === other[key]);
const hasFiles = (event) => event.dataTransfer?.types.includes("Files");

function add(form, offered) {
  const most = Number(document.body.dataset.mostFileBytes);
  const more = offered.filter((file) => file.size <= most);
  const large = offered.filter((file) => file.size > most).map((file) => file.name);
  say(form, large.length ? `Not attached, as a file can have at most ${most / 2 ** 20} MiB: ${large.join(", ")}` : "");
  const chosen = filesOf(nameOf(form));
  choose(form, [...chosen, ...more.filter((file) => !chosen.some((other) => isSame(file, other)))]);
  if (more.length) announce(`Attached ${more.map((file) => file.name).join(", ")}`);
}

// A drop that misses the form still means that form, and must not make the browser leave the page for the file.
function formAt(event) {
  const forms = postForms().filter(pickerOf);
  return forms.find((form) => form.contains(event.target)) ?? (forms.length === 1 ? forms[0] : null);
}

function highlight(target) {
  for (const form of postForms()) form.toggleAttribute("data-dropping", form === target);
}

addEventListener("change", ({ target }) => {
  if (target.type === "file" && isPostForm(target.form)) add(target.form, [...target.files]);
});

addEventListener("paste", (event) => {
  const form = event.target.closest?.("form");
  const { files, types } = event.clipboardData;
  // Office programs put a picture of the copied text beside the text.
  const isText = types.includes("text/plain") && types.includes("text/html");
  if (!isPostForm(form) || !pickerOf(form) || !files.length || isText) return;
  event.preventDefault();
  add(form, [...files]);
});

addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  event.dataTransfer.dropEffect = formAt(event) ? "copy" : "none";
  highlight(formAt(event));
});

addEventListener("dragleave", (event) => event.relatedTarget || highlight(null));

addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  highlight(null);
  if (formAt(event)) add(formAt(event), [...event.dataTransfer.files]);
});
