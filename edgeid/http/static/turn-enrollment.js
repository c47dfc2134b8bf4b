// "That was me": the dialog that adds an unnamed turn's audio to a speaker.
import { callAction } from "./api.js";
import { encodePcmAsWav, setAudioSource } from "./audio.js";
import { getElement } from "./dom.js";
import { formatSentence, formatSpeech } from "./format.js";
import { callWithConfirmation, runButtonAction, showToast } from "./notifications.js";
import { state } from "./state.js";

const [dialog, player, speakerSelect, saveButton] = ["turn-dialog", "turn-audio", "turn-speaker", "turn-save"].map(getElement);

let currentTurnId = null;

// No speaker is preselected, because the closest one may be wrong.
export async function openTurnEnrollment(turnId, details) {
  setAudioSource(player, encodePcmAsWav([await callAction("get_turn_audio", { turn_id: turnId })]));
  [currentTurnId, speakerSelect.value, getElement("turn-details").textContent] = [turnId, "", details];
  dialog.showModal();
}

// The browser's copy of the audio must not outlive the daemon's, which a forget discards.
export function closeExpiredTurnEnrollment() {
  if (!dialog.open || state.monitor.turns.some(({ event, has_audio: hasAudio }) => hasAudio && event.turn === currentTurnId)) return;
  dialog.close();
  showToast("The audio of that turn has been discarded.");
}

async function enrollTurn(turnId, speakerId, name) {
  const body = { turn_id: turnId, speaker_id: speakerId };
  const result = await callWithConfirmation("Adding", "enroll_turn", body, { title: `Add this turn to ${name}?`, acceptLabel: "Add anyway" });
  if (result) showToast([`Added ${formatSpeech(result.added_seconds)} to ${result.name}.`, ...result.warnings.map(formatSentence)].join(" "));
}

export function renderSpeakerOptions() {
  const selectedId = speakerSelect.value;
  const options = state.device.speakers.map(({ name, id }) => new Option(name, id, false, id === selectedId));
  speakerSelect.replaceChildren(new Option("Choose a person", ""), ...options);
}

saveButton.onclick = () => {
  const { value: speakerId, text: name } = speakerSelect.selectedOptions[0];
  if (!speakerId) return speakerSelect.focus();
  dialog.close();
  runButtonAction(saveButton, () => enrollTurn(currentTurnId, speakerId, name));
};
getElement("turn-cancel").onclick = () => dialog.close();
dialog.onclose = () => setAudioSource(player, null);
