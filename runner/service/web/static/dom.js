// Nodes that scripts add to a page. Text only ever goes in as text.

export function element(name, attributes = {}, ...children) {
  const node = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

// A live update leaves such a node alone.
export const own = (name, attributes, ...children) => element(name, { "data-own": "", ...attributes }, ...children);

export function button(label, act, attributes = {}) {
  const node = element("button", { type: "button", class: "small", ...attributes }, label);
  node.addEventListener("click", act);
  return node;
}

export function announce(text) {
  document.getElementById("announcer").replaceChildren(text);
}
