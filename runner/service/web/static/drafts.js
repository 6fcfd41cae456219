// What a person has typed or chosen and not sent yet. The browser keeps it for that user alone:
// text in localStorage, which is written at once, and files in IndexedDB, which has room for them.

const PREFIX = "covey-draft:";
const FORMS = `${PREFIX}form `;
const OWNER = "covey-user";
const user = document.body.dataset.user;
const texts = new Map();
const files = new Map();
const unsaved = new Set();
let hasLeft = false;

// Storage may be full or switched off. The draft then lives in this page, which asks before it closes.
async function saving(name, write) {
  unsaved.add(name);
  try {
    await write();
    unsaved.delete(name);
  } catch (error) {
    console.warn("The browser does not keep this draft.", error);
  }
}

const outcome = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

let database;
async function withFiles(use) {
  database ??= outcome(
    Object.assign(indexedDB.open("covey-drafts"), { onupgradeneeded: (event) => event.target.result.createObjectStore("files") }),
  );
  const transaction = (await database).transaction("files", "readwrite");
  const request = use(transaction.objectStore("files"));
  await outcome(transaction);
  return request.result;
}

function read(key) {
  const text = localStorage.getItem(key);
  if (text) texts.set(key.slice(FORMS.length), JSON.parse(text));
  else texts.delete(key.slice(FORMS.length));
}

async function readFiles(name) {
  const kept = texts.get(name)?.files.length ? await withFiles((store) => store.get([user, name])) : [];
  files.set(name, kept ?? []);
}

// `page` is where it was typed, `key` makes its POST act once, and `files` are only their names.
export const drafts = () => texts;
export const filesOf = (name) => files.get(name) ?? [];
// Files are read later than the text, and until then the draft has their names.
export const fileNamesOf = (name) => files.get(name)?.map((file) => file.name) ?? texts.get(name)?.files ?? [];

export function keep(name, draft) {
  if (hasLeft) return;
  if (draft) texts.set(name, draft);
  else texts.delete(name);
  saving(name, () => (draft ? localStorage.setItem(FORMS + name, JSON.stringify(draft)) : localStorage.removeItem(FORMS + name)));
}

export function keepFiles(name, chosen) {
  if (!chosen.length && !filesOf(name).length) return undefined;
  files.set(name, chosen);
  return saving(`files ${name}`, () => withFiles((store) => (chosen.length ? store.put(chosen, [user, name]) : store.delete([user, name]))));
}

export function discard(name) {
  keep(name, null);
  return keepFiles(name, []);
}

function forgetAll() {
  texts.clear();
  files.clear();
  return saving(OWNER, () => {
    for (const key of Object.keys(localStorage)) if (key.startsWith(PREFIX) || key === OWNER) localStorage.removeItem(key);
    return withFiles((store) => store.clear());
  }).then(() => unsaved.clear());
}

// The other tabs reload when the drafts go, so the session ends first.
export async function signOut(form) {
  hasLeft = true;
  const hasEnded = await fetch(form.action, { method: "POST", redirect: "manual" }).then(
    ({ type, status }) => type === "opaqueredirect" || status === 401,
    () => false,
  );
  await forgetAll();
  if (hasEnded) location.assign("/signin");
  else form.submit(); // So that the browser shows what is wrong.
}

// The session has ended or is another user's. The service shows its sign-in form at this same address.
export function leave() {
  if (hasLeft) return;
  hasLeft = true;
  document.querySelector("main").replaceChildren();
  location.reload();
}

// `changed` is called when another tab has changed a draft, and when a draft's files have been read.
export function open(changed) {
  if (!user) return;
  const withItsFiles = (name) => readFiles(name).then(() => changed(name), console.warn);
  try {
    if (localStorage.getItem(OWNER) !== user) {
      if (localStorage.getItem(OWNER) !== null) forgetAll();
      localStorage.setItem(OWNER, user);
    }
    for (const key of Object.keys(localStorage)) if (key.startsWith(FORMS)) read(key);
  } catch (error) {
    console.warn("The browser keeps no drafts.", error);
  }
  for (const [name, draft] of texts) if (draft.files.length) withItsFiles(name);
  addEventListener("storage", ({ key, newValue }) => {
    if (key === OWNER && newValue !== user) leave();
    if (!key?.startsWith(FORMS)) return;
    read(key);
    withItsFiles(key.slice(FORMS.length));
  });
}

addEventListener("beforeunload", (event) => {
  if ([...texts.keys()].some((name) => unsaved.has(name) || unsaved.has(`files ${name}`))) event.preventDefault();
});
