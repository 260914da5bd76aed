// Elements are built from nodes and strings, and a string always becomes text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

// present flattens children, and drops those that a condition has left out.
const present = (children) => children.flat(Infinity).filter(Boolean);

// el("p.note.warn", ...children) makes an element with classes.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes.length ? { class: classes.join(" ") } : {}, children);
}

export const byId = (id) => document.getElementById(id);

export const set = (element, attributes) => fill(element, attributes, []);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show makes parent hold children, and touches only what differs, so that a selection, the focus and
// the scroll position outlast an update.
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const held = [...parent.childNodes];
  wanted.forEach((node, i) => {
    const old = held[i];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeName !== node.nodeName || node instanceof Text) old.replaceWith(node);
    else {
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      show(old, ...node.childNodes);
    }
  });
  for (const old of held.slice(wanted.length)) old.remove();
}
