// Sends forms without leaving the page, so that a refusal or a lost connection costs nothing that was typed.
import { announce } from "./dom.js";
import { filesOf, leave, signOut } from "./drafts.js";
import { choose, defaultOf, fieldsOf, freshKey, isPostForm, isText, nameOf, remember, say } from "./fields.js";
import { sending, showDrafts } from "./unsent.js";
import { refresh } from "./updates.js";

const IS_OUTDATED = 409;
const KEY_IS_USED = 422;
const HAS_ARRIVED = "An earlier version of this did arrive, so this one was not sent. Send it again if you want both.";
const NO_ANSWER = "The service did not answer. Send it again: if it did arrive, it will not be done twice.";

async function post(form, submitter) {
  const data = new FormData(form, submitter);
  const body = form.getAttribute("enctype") === "multipart/form-data" ? data : new URLSearchParams(data);
  const address = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  let response;
  try {
    response = await fetch(address, { method: "POST", body, headers: { Accept: "application/json" } });
    return { status: response.status, ...(await response.json()) };
  } catch {
    if (response?.status === 413) return { error: "This is more than the service or its proxy takes. Attach less." };
    const files = [...data.values()].filter((value) => value instanceof File);
    for (const file of files) {
      const isReadable = await file.slice(0, 1).arrayBuffer().then(Boolean, () => false);
      if (!isReadable) return { error: `${file.name} cannot be read, or has changed since you chose it. Remove it and attach it again.` };
    }
    return { status: response?.status, error: NO_ANSWER };
  }
}

// What was typed or chosen while the form was on its way is the start of the next draft.
async function clear(form, sentValues, sentFiles) {
  for (const [field, sent] of sentValues) {
    if (field.type === "checkbox") field.checked = defaultOf(field);
    else if (field.value === defaultOf(field)) continue;
    else if (!isText(field) || field.value === sent) field.value = defaultOf(field);
    else if (field.value.startsWith(sent)) field.value = field.value.slice(sent.length).trimStart();
  }
  freshKey(form);
  remember(form);
  await choose(form, filesOf(nameOf(form)).filter((file) => !sentFiles.includes(file)));
}

// Returns whether the page is still this one.
async function send(form, submitter) {
  const values = fieldsOf(form).map((field) => [field, field.value]);
  const files = filesOf(nameOf(form));
  const { status, error, location: target } = await post(form, submitter);
  if (status === 401) {
    leave();
    return false;
  }
  if (!target) {
    if (status === KEY_IS_USED) {
      freshKey(form);
      remember(form);
    }
    say(form, status === KEY_IS_USED ? HAS_ARRIVED : (error ?? NO_ANSWER), status === IS_OUTDATED);
    return true;
  }
  say(form, "");
  await clear(form, values, files);
  form.dispatchEvent(new Event("covey:sent", { bubbles: true }));
  const next = new URL(target, location.href);
  if (next.pathname + next.search !== location.pathname + location.search || !document.body.hasAttribute("data-live")) {
    location.assign(next);
    return false;
  }
  announce("Sent");
  await refresh();
  return true;
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (event.defaultPrevented) return;
  if (form.getAttribute("action") === "/signout") {
    event.preventDefault();
    await signOut(form);
  } else if (isPostForm(form)) {
    event.preventDefault();
    if (form.hasAttribute("aria-busy")) return;
    form.setAttribute("aria-busy", "true");
    sending.add(nameOf(form));
    if (await send(form, event.submitter)) form.removeAttribute("aria-busy");
    sending.delete(nameOf(form));
    showDrafts();
  }
});

// The second click of a double click may come after a quick answer, when the form is ready again.
addEventListener("click", (event) => {
  if (event.detail > 1 && isPostForm(event.target.closest("button:not([type=button])")?.form)) event.preventDefault();
});

addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.removeAttribute("aria-busy");
});

addEventListener("input", ({ target }) => {
  if (target.type !== "file" && isPostForm(target.form)) remember(target.form);
});

// Where a form has several buttons, as for an approval, no key chooses among them.
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing || event.defaultPrevented) return;
  const { form, name } = event.target;
  if (!name || !isPostForm(form)) return;
  const buttons = [...form.elements].filter((one) => one.type === "submit" && !one.disabled);
  event.preventDefault();
  if (buttons.length === 1 && !event.repeat) form.requestSubmit(buttons[0]);
});
