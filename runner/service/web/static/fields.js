// A form's fields, to and from its draft.
import { announce, button, element, own } from "./dom.js";
import { drafts, fileNamesOf, filesOf, keep, keepFiles } from "./drafts.js";
import { steadily } from "./steady.js";

// Attributes, since a field named `action` or `id` would hide the property.
export const nameOf = (form) => `${form.getAttribute("action")} ${form.getAttribute("id") ?? ""}`;
export const postForms = () => [...document.querySelectorAll("main form[method=post]")];
export const isPostForm = (form) => Boolean(form?.matches("main form[method=post]"));
export const keyOf = (form) => form.querySelector("input[name=key]");
export const pickerOf = (form) => form.querySelector("input[type=file]");
export const isText = (field) => field.type === "textarea" || field.type === "text";
export const fieldsOf = (form) =>
  [...form.elements].filter((field) => field.name && !["hidden", "file", "submit", "password", "radio"].includes(field.type));

export function thisPage() {
  const tab = new URLSearchParams(location.search).get("tab");
  return `${location.pathname} ${tab === "conversation" ? "" : (tab ?? "")}`;
}

const valueProperty = (field) => (field.type === "checkbox" ? "checked" : "value");

export function defaultOf(field) {
  if (field.type === "checkbox") return field.defaultChecked;
  if (field.options) return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
  return field.defaultValue;
}

const changedIn = (form) => fieldsOf(form).filter((field) => field[valueProperty(field)] !== defaultOf(field));

export function remember(form) {
  const name = nameOf(form);
  const changed = changedIn(form);
  const draft = {
    page: thisPage(),
    key: keyOf(form)?.value,
    values: Object.fromEntries(changed.map((field) => [field.name, field[valueProperty(field)]])),
    typed: changed.filter(isText).map((field) => field.name),
    files: fileNamesOf(name),
  };
  keep(name, changed.length || draft.files.length ? draft : null);
}

export function fill(form) {
  const draft = drafts().get(nameOf(form));
  for (const field of fieldsOf(form)) {
    const value = draft?.values[field.name] ?? defaultOf(field);
    const isOffered = !field.options || [...field.options].some((option) => option.value === value);
    if (isOffered && field[valueProperty(field)] !== value) field[valueProperty(field)] = value;
    if (draft?.typed.includes(field.name)) field.closest("details")?.setAttribute("open", "");
  }
  if (draft?.key && keyOf(form)) keyOf(form).value = draft.key;
  showFiles(form);
}

// On a slow connection a person can type before the scripts have come. That joins the draft.
export function adopt(form) {
  const early = changedIn(form).map((field) => [field, field[valueProperty(field)]]);
  const picked = [...(pickerOf(form)?.files ?? [])];
  const draft = drafts().get(nameOf(form));
  if (draft) fill(form);
  for (const [field, value] of early) {
    const kept = field.type === "textarea" && draft?.values[field.name];
    field[valueProperty(field)] = kept && !value.includes(kept) ? `${kept}\n\n${value}` : value;
  }
  if (picked.length) choose(form, picked);
  else if (early.length) remember(form);
}

export function freshKey(form) {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  if (keyOf(form)) keyOf(form).value = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export async function choose(form, chosen) {
  const stored = keepFiles(nameOf(form), chosen);
  showFiles(form);
  // Another tab reads the files when it hears of the draft, so they must be there first.
  await stored;
  remember(form);
}

function showFiles(form) {
  const picker = pickerOf(form);
  if (!picker) return;
  const chosen = filesOf(nameOf(form));
  const transfer = new DataTransfer();
  for (const file of chosen) transfer.items.add(file);
  picker.files = transfer.files;
  form.querySelector(".chosen")?.remove();
  const items = chosen.map((file) => {
    const remove = () => {
      choose(form, chosen.filter((other) => other !== file));
      picker.focus();
      announce(`Removed ${file.name}`);
    };
    return element("li", {}, element("span", {}, file.name), button("×", remove, { "aria-label": `Remove ${file.name}` }));
  });
  if (items.length) (picker.closest("label") ?? picker).after(own("ul", { class: "chosen", "aria-label": "Attached files" }, ...items));
}

// Shows why a form was refused, or takes that away. With `lasts`, that stays when an update removes the form.
export function say(form, problem, lasts = false) {
  steadily(() => {
    for (const old of document.querySelectorAll(".refusal")) if (form.contains(old) || !old.closest("form")) old.remove();
    if (!problem) return;
    // The service marks commands and names with backticks.
    const parts = problem.split(/`([^`]+)`/).map((part, at) => (at % 2 ? own("code", {}, part) : part));
    const note = own("p", { class: "problem refusal", role: "alert" }, ...parts);
    note.toggleAttribute("data-lasts", lasts);
    if (form.isConnected) form.append(note);
    else document.querySelector("main").prepend(note);
  });
  form.querySelector(".refusal")?.scrollIntoView({ block: "nearest" });
}
