// Shows the microphone faults detected in the audio since the page opened.
import { callAction, POLL_TIMEOUT_MS } from "./api.js";
import { createListItems, getElement } from "./dom.js";

const CHECK_INTERVAL_MS = 3000;

let lastCheckMs = 0;

export async function checkMicrophone() {
  if (Date.now() - lastCheckMs < CHECK_INTERVAL_MS) return;
  lastCheckMs = Date.now();
  const faults = await callAction("list_microphone_faults", {}, POLL_TIMEOUT_MS);
  getElement("faults").replaceChildren(...createListItems(faults.map((fault) => `The microphone: ${fault}.`)));
  getElement("faults").hidden = !faults.length;
}
