// The dialog of one speaker's recordings: play, remove, and undo the last addition.
import { callAction, decodeBase64 } from "./api.js";
import { setAudioSource } from "./audio.js";
import { requestConfirmation } from "./dialogs.js";
import { createCaption, createElement, getElement, updateChildren } from "./dom.js";
import { formatCount, formatDateTime, formatSentence, formatSpeech } from "./format.js";
import { bindClick, callLongAction, createButton, showModalWithNotifications, showToast } from "./notifications.js";
import { findSpeakerById } from "./state.js";

const [dialog, player, undoButton] = ["recordings", "recordings-audio", "recordings-undo"].map(getElement);

let currentSpeaker = null;
let recordings = []; // as listed: `RecordingInfo` values, each with a `title`
let playingId = null;

export async function openRecordings(speaker) {
  currentSpeaker = speaker;
  await refreshRecordings();
  if (currentSpeaker) showModalWithNotifications(dialog);
}

export async function refreshRecordings() {
  const speaker = (currentSpeaker &&= findSpeakerById(currentSpeaker.id));
  if (!speaker) return dialog.close();
  const infos = await callAction("list_recordings", { speaker_id: speaker.id });
  recordings = infos.map((info, index) => ({ ...info, title: `Recording ${index + 1}` }));
  if (!recordings.some(({ id }) => id === playingId)) stopPlayback();
  const removalNote = recordings.length === 1 ? ". Only Forget erases a person's last recording." : "";
  getElement("recordings-title").textContent = `${speaker.name}'s recordings`;
  getElement("recordings-summary").textContent = `${formatCount(recordings.length, "recording")}, ${formatSpeech(speaker.seconds)}${removalNote}`;
  updateChildren(getElement("recordings-list"), recordings, () => recordings.map(createRecordingRow));
  undoButton.hidden = [0, recordings.length].includes(getLastAddition().length);
}

// The recordings of one enrollment have the same time.
function getLastAddition() {
  const lastTime = recordings.findLast(({ source }) => source === "device")?.added;
  return recordings.filter(({ added }) => added && added === lastTime);
}

function formatDetails({ seconds, source, added }) {
  const origin = source === "bundle" ? "in the bundle, which holds no audio" : added && formatDateTime(1000 * added);
  return [formatSpeech(seconds), origin].filter(Boolean).join(" · ");
}

function createRecordingRow(recording) {
  const createRowButton = (label, action, className = "") =>
    createButton(label, () => action(recording), { className, ariaLabel: `${label} ${recording.title.toLowerCase()}` });
  const row = createElement("li", {}, createCaption(recording.title, formatDetails(recording)));
  if (recording.source === "device") row.append(createRowButton("Play", playRecording));
  if (recordings.length > 1) row.append(createRowButton("Remove", () => eraseRecordings("remove_recordings", [recording]), "danger"));
  return row;
}

async function playRecording({ id }) {
  const { flac } = await callAction("get_recording_audio", { speaker_id: currentSpeaker.id, recording_id: id });
  if (!dialog.open) return;
  setAudioSource(player, new Blob([decodeBase64(flac)], { type: "audio/flac" }));
  [playingId, player.hidden] = [id, false];
  player.play().catch(() => {}); // a phone's autoplay policy may require the player's own button
}

// Sends the ids that the question listed, so that an addition from another page meanwhile is kept.
async function eraseRecordings(action, selected) {
  const { id: speakerId, name } = currentSpeaker;
  const title = `Erase ${formatCount(selected.length, "recording")} of ${name}?`;
  const items = selected.map((recording) => `${recording.title}: ${formatDetails(recording)}`);
  if (!(await requestConfirmation({ title, items, text: "This cannot be undone.", acceptLabel: "Erase", isDestructive: true }))) return;
  const result = await callLongAction("Erasing", action, { speaker_id: speakerId, recording_ids: selected.map(({ id }) => id) });
  const summary = `Erased ${formatCount(result.recordings.length, "recording")}. ${result.name} has ${formatSpeech(result.total_seconds)}.`;
  showToast([summary, ...result.warnings.map(formatSentence)].join(" "));
}

function stopPlayback() {
  setAudioSource(player, null);
  [playingId, player.hidden] = [null, true];
}

bindClick(undoButton, () => eraseRecordings("undo_addition", getLastAddition()));
getElement("recordings-close").onclick = () => dialog.close();
dialog.onclose = () => {
  currentSpeaker = null;
  stopPlayback();
};
