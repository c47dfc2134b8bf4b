// The lists of enrolled speakers and of corrections.
import { callAction } from "./api.js";
import { requestConfirmation, requestText } from "./dialogs.js";
import { createCaption, createColorDot, createElement, getElement } from "./dom.js";
import { startAddition } from "./enrollment.js";
import { formatDateTime, formatSpeech } from "./format.js";
import { bindClick, callLongAction, createButton, showToast } from "./notifications.js";
import { openRecordings } from "./recordings.js";
import { state } from "./state.js";

export function renderSpeakers() {
  const { speakers, corrections, orphaned_names: orphanedNames } = state.device;
  getElement("names").replaceChildren(...speakers.map(({ name }) => new Option(name, name)));
  getElement("speakers").replaceChildren(...speakers.map(createSpeakerRow));
  getElement("corrections").replaceChildren(...corrections.map(createCorrectionRow));
  getElement("corrections-card").hidden = !corrections.length;
  getElement("orphaned").hidden = !orphanedNames.length;
  getElement("orphaned-names").textContent = orphanedNames.join(", ");
}

function createCorrectionRow({ turn_id, name, age_seconds: ageSeconds }) {
  const time = formatDateTime(Date.now() - 1000 * ageSeconds);
  const undoButton = createButton("Undo", () => callAction("remove_correction", { turn_id }), { ariaLabel: `Undo: not ${name}` });
  return createElement("li", {}, createColorDot(null), createCaption(`Not ${name}`, time), undoButton);
}

function createSpeakerRow(speaker) {
  const { name, seconds, source, usable } = speaker;
  const details = [formatSpeech(seconds), source === "bundle" && "from the bundle", !usable && "enrol again"];
  const createRowButton = (label, action, className = "") => createButton(label, () => action(speaker), { className, ariaLabel: `${label} ${name}` });
  const buttons = [
    createRowButton("Add to", startAddition),
    createRowButton("Recordings", openRecordings),
    createRowButton("Rename", renameSpeaker),
    createRowButton("Forget", forgetSpeaker, "danger"),
  ];
  const caption = createCaption(name, details.filter(Boolean).join(" · "));
  return createElement("li", {}, createColorDot(name), caption, createElement("span", { className: "buttons" }, ...buttons));
}

async function renameSpeaker({ id, name }) {
  const text = "Automations that use the old name will need changing.";
  const newName = await requestText({ title: `A new name for ${name}`, text, initialValue: name, acceptLabel: "Rename" });
  if (newName && newName !== name) await callLongAction("Renaming", "rename_speaker", { speaker_id: id, new_name: newName });
}

async function forgetSpeaker({ id, name }) {
  const text = "This erases their voice and all their recordings, and cannot be undone.";
  if (!(await requestConfirmation({ title: `Forget ${name}?`, text, acceptLabel: "Forget", isDestructive: true }))) return;
  await callLongAction("Erasing", "forget_speaker", { speaker_id: id });
  showToast(`Forgot ${name}.`);
}

bindClick(getElement("recover"), () => callLongAction("Taking them back", "recover_recordings"));
