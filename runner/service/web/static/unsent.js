// Puts each draft into its own form. One whose form is gone is shown by itself, and never goes into another unasked.
import { announce, button, element, own } from "./dom.js";
import { discard, drafts, filesOf, keep, open } from "./drafts.js";
import { adopt, choose, fill, freshKey, nameOf, pickerOf, postForms, remember, thisPage } from "./fields.js";

const main = document.querySelector("main");
const cards = new Map();
// An update may show what a form has done before its own answer has come.
export const sending = new Set();
const filled = new WeakSet();

// Before an update: marks the place of each form that has a draft, in case the update removes it.
export function markForms() {
  const places = new Map();
  for (const form of postForms().filter((one) => drafts().has(nameOf(one)))) {
    const mark = own("span", { hidden: "", "data-lasts": "" });
    form.after(mark);
    const field = form.contains(document.activeElement) ? document.activeElement : null;
    places.set(nameOf(form), { mark, field });
  }
  return places;
}

const targetFor = (name) =>
  postForms().find((form) => form.querySelector("textarea[name]") && (pickerOf(form) || !filesOf(name).length));

async function move(name) {
  const form = targetFor(name);
  const field = form.querySelector("textarea[name]");
  const { values, typed } = drafts().get(name);
  field.value = [field.value, ...typed.map((key) => values[key])].filter(Boolean).join("\n\n");
  remember(form);
  field.focus();
  await choose(form, [...filesOf(nameOf(form)), ...filesOf(name)]);
  drop(name);
}

function drop(name) {
  discard(name);
  showDrafts();
}

function cardFor(name, { values, typed, files }) {
  const areas = typed.map((key) => {
    const area = element("textarea", { rows: 3, "aria-label": "Your draft", "data-field": key }, values[key]);
    area.addEventListener("input", () => {
      const draft = drafts().get(name);
      keep(name, { ...draft, values: { ...draft.values, [key]: area.value } });
    });
    return area;
  });
  return own(
    "div",
    { class: "card unsent", "data-lasts": "", role: "group", "aria-label": "Kept for you" },
    element("p", {}, element("strong", {}, "Kept for you. "), "The form that you wrote this in is no longer on the page."),
    ...areas,
    ...(files.length ? [element("p", { class: "muted small" }, `Files: ${files.join(", ")}`)] : []),
    element("p", { class: "row" }, button("", () => move(name), { "data-move": "" }), button("Discard", () => drop(name))),
  );
}

function showCard(name, draft, { mark, field } = {}) {
  if (!cards.get(name)?.isConnected) {
    const card = cardFor(name, draft);
    cards.set(name, card);
    if (mark?.isConnected) mark.after(card);
    else main.prepend(card);
    // Whoever was typing goes on typing.
    const area = [...card.querySelectorAll("textarea")].find((one) => one.dataset.field === field?.name);
    area?.focus({ preventScroll: true });
    area?.setSelectionRange(field.selectionStart, field.selectionEnd);
    if (mark) announce("The form is gone. What you wrote is kept.");
  }
  const target = targetFor(name)?.querySelector("textarea[name]");
  const mover = cards.get(name).querySelector("[data-move]");
  mover.hidden = !target;
  mover.textContent = `Move it to “${(target?.getAttribute("aria-label") ?? target?.labels[0]?.textContent ?? "the form").trim()}”`;
}

export function showDrafts(places = new Map()) {
  const forms = new Map(postForms().map((form) => [nameOf(form), form]));
  for (const form of forms.values()) {
    if (!filled.has(form)) adopt(form);
    filled.add(form);
  }
  const isUnsent = (name, draft) => {
    if (!draft || forms.has(name) || sending.has(name) || !(draft.typed.length || draft.files.length)) return false;
    return draft.page === thisPage() || places.has(name) || cards.has(name);
  };
  for (const [name, card] of cards) {
    if (isUnsent(name, drafts().get(name))) continue;
    if (card.contains(document.activeElement)) forms.get(name)?.querySelector("textarea")?.focus({ preventScroll: true });
    card.remove();
    cards.delete(name);
  }
  for (const [name, draft] of drafts()) if (isUnsent(name, draft)) showCard(name, draft, places.get(name));
  for (const { mark } of places.values()) mark.remove();
}

open((name) => {
  for (const form of postForms().filter((one) => nameOf(one) === name)) {
    // Another tab may have sent the draft, and used up its key.
    if (!drafts().has(name)) freshKey(form);
    fill(form);
  }
  for (const area of cards.get(name)?.querySelectorAll("textarea") ?? []) area.value = drafts().get(name)?.values[area.dataset.field] ?? "";
  showDrafts();
});
showDrafts();
