// The Status section: the daemon's status, mute and rollback.
import { callAction } from "./api.js";
import { requestConfirmation } from "./dialogs.js";
import { createElement, getElement, updateChildren, updateMessage } from "./dom.js";
import { formatSentence } from "./format.js";
import { bindClick, callLongAction, showToast } from "./notifications.js";
import { state } from "./state.js";

const createField = (label, value, error) => ({ label, value: String(value), error });

// For a status that is either one of `normalValues` or an error message.
const createStateField = (label, value, normalValues) => (normalValues.includes(value) ? createField(label, value) : createField(label, "", value));

export function renderStatus() {
  const { status, broker } = state.monitor;
  const microphone = status.muted ? "muted" : status.paused ? "paused" : status.microphone;
  const fields = [
    createStateField("Microphone", microphone, ["ok", "none", "muted", "paused"]),
    createStateField("Broker", broker, ["connected", "none is set"]),
    createField("Engine", status.engine, status.engine_problem),
    createField("Bundle", status.bundle, status.bundle_problem),
    createField("Voices", status.voices),
    createField("Version", status.version),
  ];
  const faultLabels = fields.filter(({ error }) => error).map(({ label }) => label);
  const statusTab = document.querySelector("[data-tab=status]");
  statusTab.classList.toggle("has-fault", faultLabels.length > 0);
  statusTab.title = faultLabels.length ? `Needs attention: ${faultLabels.join(", ")}` : "";
  [getElement("mute").ariaPressed, getElement("unmute").ariaPressed] = [status.muted, !status.muted];
  getElement("rollback").hidden = !state.device.other_bundle;
  getElement("rollback").textContent = isRolledBack() ? "Undo the rollback" : "Roll back the bundle";
  updateChildren(getElement("status-fields"), fields, () => fields.flatMap(createFieldElements));
}

const isRolledBack = () => state.device.other_bundle === "later";

function createFieldElements({ label, value, error }) {
  const errorElement = createElement("div", { className: "error" });
  updateMessage(errorElement, error ? formatSentence(error) : "");
  return [createElement("dt", {}, label), createElement("dd", {}, value, errorElement)];
}

function listSpeakerChanges({ gained, changed, lost }) {
  const groups = Object.entries({ Gained: gained, Changed: changed, Lost: lost }).filter(([, names]) => names.length);
  return groups.length ? groups.map(([label, names]) => `${label}: ${names.join(", ")}.`) : ["Nobody is gained or lost."];
}

// The daemon refuses `change_id` if anything has changed since the preview.
async function rollBackBundle() {
  const preview = await callLongAction("Reading the other bundle", "preview_rollback");
  const isConfirmed = await requestConfirmation({
    title: `${isRolledBack() ? "Return to the bundle that was rolled back" : "Go back to the earlier bundle"}, ${preview.bundle}?`,
    items: listSpeakerChanges(preview),
    warnings: preview.warnings.map(formatSentence),
    acceptLabel: preview.requires_force ? "Change it anyway" : "Change the bundle",
    isDestructive: preview.requires_force,
  });
  if (!isConfirmed) return;
  const result = await callLongAction("Changing the bundle", "roll_back_bundle", { change_id: preview.change_id, force: preview.requires_force });
  showToast(`Now using bundle ${result.bundle}.`);
}

// Two idempotent buttons, so that a double tap cannot toggle the state back.
bindClick(getElement("mute"), () => callAction("set_muted", { muted: true }));
bindClick(getElement("unmute"), () => callAction("set_muted", { muted: false }));
bindClick(getElement("rollback"), rollBackBundle);
