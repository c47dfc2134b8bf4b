// Assigns each speaker a color, which is stored by id so that no change to the list alters it.
import { state } from "./state.js";

const FIRST_HUE = 185;
const GOLDEN_ANGLE = 137.5; // keeps the hues of any number of consecutive indices far apart

let indicesByName = new Map();

// A new speaker gets the lowest unused index. A hash of the id would give some pairs similar hues.
export function assignSpeakerColors() {
  const { speakers } = state.device;
  const storedIndices = JSON.parse(localStorage.colorIndices ?? "{}");
  const usedIndices = new Set(speakers.map(({ id }) => storedIndices[id]));
  let nextIndex = 0;
  const allocateIndex = () => {
    while (usedIndices.has(nextIndex)) nextIndex++;
    return nextIndex++;
  };
  const indicesById = Object.fromEntries(speakers.map(({ id }) => [id, storedIndices[id] ?? allocateIndex()]));
  localStorage.colorIndices = JSON.stringify(indicesById);
  indicesByName = new Map(speakers.map(({ id, name }) => [name, indicesById[id]]));
}

export function applySpeakerColor(element, name) {
  const index = indicesByName.get(name);
  const color = index === undefined ? "var(--unnamed)" : `oklch(var(--lightness) .14 ${FIRST_HUE + GOLDEN_ANGLE * index})`;
  element.style.setProperty("--color", color);
  return element;
}
