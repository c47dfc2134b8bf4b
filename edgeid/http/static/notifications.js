// Runs the actions of buttons, and shows their progress, results and errors.
import { callAction, LONG_TIMEOUT_MS } from "./api.js";
import { requestConfirmation } from "./dialogs.js";
import { createElement, getElement, updateMessage } from "./dom.js";
import { formatError } from "./format.js";

const PROGRESS_DELAY_MS = 400;

const [notifications, toast, errorBox] = ["notifications", "toast", "error"].map(getElement);

let toastTimer;
export function showToast(text) {
  errorBox.hidden = true;
  Object.assign(toast, { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), 4000 + 50 * text.length);
}

// The error stays until any button is pressed, or a success is reported.
export function showError(error) {
  updateMessage(getElement("error-text"), formatError(error));
  [errorBox.hidden, toast.hidden] = [false, true];
}

// A modal dialog covers the page and makes it inert, so the notifications move into it meanwhile.
export function showModalWithNotifications(dialog) {
  dialog.querySelector("footer").prepend(notifications);
  dialog.addEventListener("close", () => document.body.append(notifications), { once: true });
  dialog.showModal();
}

export async function runButtonAction(button, action) {
  errorBox.hidden = button.disabled = true;
  try {
    await action();
  } catch (error) {
    showError(error);
  } finally {
    button.disabled = false;
  }
}

export async function runWithProgress(text, task) {
  const timer = setTimeout(() => {
    getElement("busy-text").textContent = text;
    getElement("busy").hidden = false;
  }, PROGRESS_DELAY_MS);
  try {
    return await task();
  } finally {
    clearTimeout(timer);
    getElement("busy").hidden = true;
  }
}

// For an action that processes audio, or may wait for another that does.
export const callLongAction = (progressText, action, body) => runWithProgress(progressText, () => callAction(action, body, LONG_TIMEOUT_MS));

// If the daemon doubts the audio, asks `question` and retries with the doubt that was shown.
// Returns null if the user declines.
export async function callWithConfirmation(progressText, action, body, question) {
  try {
    return await callLongAction(progressText, action, body);
  } catch (error) {
    if (!error.requiresConfirmation) throw error;
    if (!(await requestConfirmation({ ...question, warnings: [formatError(error)], isDestructive: true }))) return null;
    return callWithConfirmation(progressText, action, { ...body, confirmed_message: error.message }, question);
  }
}

export function bindClick(button, action) {
  button.onclick = () => runButtonAction(button, action);
  return button;
}

export const createButton = (label, action, properties = {}) => bindClick(createElement("button", properties, label), action);

export function bindFileInput(button, input, action) {
  button.onclick = () => input.click();
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) runButtonAction(button, () => action(files));
  };
}

addEventListener("click", ({ target }) => target.closest("button") && (errorBox.hidden = true), { capture: true });
