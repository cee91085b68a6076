// DOM helpers. page.py concatenates all scripts into one module, so they share one scope.

const getElement = (id) => document.getElementById(id);

// Children are nodes or strings, so transcript text is never parsed as markup.
function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

function bindClick(element, handler) {
  element.onclick = (event) => {
    event.stopPropagation();
    // Release the focus after a mouse click, so that Space and Enter are page shortcuts again.
    if (event.detail) element.blur();
    handler();
  };
  return element;
}

function createButton(label, handler, title = "") {
  return bindClick(createElement("button", { title }, label), handler);
}

// Replace the children of `parent`, unless they already equal `children`.
function updateChildren(parent, children) {
  const current = parent.children;
  const isUnchanged =
    current.length === children.length &&
    children.every((child, index) => child === current[index]);
  if (!isUnchanged) parent.replaceChildren(...children);
}

// Return a function that moves `className` to an element and returns whether it moved.
function createExclusiveClassSetter(className) {
  let currentElement;
  return (element) => {
    if (element === currentElement) return false;
    currentElement?.classList.remove(className);
    element?.classList.add(className);
    currentElement = element;
    return true;
  };
}

// Return the name of a speaker's CSS color variable, without the leading dashes.
const getSpeakerColorName = (speakerIndex = 0) => `speaker-${speakerIndex % 4}`;
