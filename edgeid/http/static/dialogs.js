// Modal questions. Unlike `confirm` and `prompt`, these do not block polling, without which the
// daemon considers the page closed and discards the audio that a question may be about.
import { createListItems, getElement } from "./dom.js";

const [dialog, input, acceptButton] = ["question", "question-input", "question-accept"].map(getElement);

// Resolves to whether the user accepted. Cancel has the focus, so a repeated Enter declines.
export function requestConfirmation({ title, text = "", items = [], warnings = [], acceptLabel, isDestructive = false, initialValue = null }) {
  if (dialog.open) return Promise.resolve(false); // one answer must never apply to two questions
  getElement("question-title").textContent = title;
  getElement("question-text").textContent = text;
  getElement("question-items").replaceChildren(...createListItems(items));
  getElement("question-warnings").replaceChildren(...createListItems(warnings));
  Object.assign(acceptButton, { textContent: acceptLabel, className: isDestructive ? "danger" : "primary" });
  Object.assign(input, { value: initialValue ?? "", hidden: initialValue === null });
  dialog.returnValue = "";
  dialog.showModal();
  (input.hidden ? getElement("question-cancel") : input).focus();
  input.select();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "accept")));
}

// Resolves to the entered text, or to null if the user declines.
export async function requestText(options) {
  return (await requestConfirmation(options)) ? input.value : null;
}

acceptButton.onclick = () => dialog.close("accept");
getElement("question-cancel").onclick = () => dialog.close();
input.onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault(); // or the key would also press the button that regains the focus
  dialog.close("accept");
};
