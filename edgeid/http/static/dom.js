// Builds the elements that several sections use. Strings are inserted as text, never as markup.
import { applySpeakerColor } from "./colors.js";

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const createListItems = (texts) => texts.map((text) => createElement("li", {}, text));

export const createColorDot = (name) => applySpeakerColor(createElement("span", { className: "dot" }), name);

export function createCaption(title, ...details) {
  const detailLines = details.filter(Boolean).map((detail) => createElement("span", { className: "secondary" }, detail));
  return createElement("span", { className: "caption" }, createElement("bdi", {}, title), ...detailLines);
}

// `start` and `end` are fractions of the timeline's width.
export function createTimelineSpan(name, start, end) {
  const span = applySpeakerColor(createElement("span", { title: name ?? "No name" }), name);
  Object.assign(span.style, { left: `${100 * start}%`, width: `${100 * (end - start)}%` });
  return span;
}

// Assigning unchanged text would make a screen reader repeat a live region.
export function updateText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Shows a command in backticks as code.
export function updateMessage(element, text) {
  const createNode = (part, index) => (index % 2 ? createElement("code", {}, part) : part);
  updateChildren(element, text, () => text.split(/`(edgeid[^`]*)`/).map(createNode));
}

// Calls `createChildren` only when `key` has changed, so that a button being pressed, or selected
// text, survives a poll.
const renderedKeys = new WeakMap();
export function updateChildren(element, key, createChildren) {
  const serializedKey = JSON.stringify(key);
  if (serializedKey !== renderedKeys.get(element)) element.replaceChildren(...createChildren());
  renderedKeys.set(element, serializedKey);
}
