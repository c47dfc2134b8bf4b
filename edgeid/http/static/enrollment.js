// The enrollment form. Its steps are start, recording, review and trial.
import { PageError, streamAction } from "./api.js";
import { encodePcmAsWav, setAudioSource } from "./audio.js";
import { offerCampplus } from "./campplus.js";
import { applySpeakerColor } from "./colors.js";
import { requestConfirmation } from "./dialogs.js";
import { createListItems, getElement, updateChildren, updateText } from "./dom.js";
import { formatOutcome, formatSentence, formatSpeech } from "./format.js";
import { createTurnMissButtons, formatTurnHint } from "./hints.js";
import { bindClick, bindFileInput, callWithConfirmation, runWithProgress } from "./notifications.js";
import { findSpeakerById, state } from "./state.js";
import { prepareUploads } from "./uploads.js";

const [card, form, nameInput] = ["enrollment", "enrollment-form", "name"].map(getElement);

let currentStep = "start";
let unsavedRecording = null;
let trialStartMs = null;
let selectedSpeaker = null; // the enrolled speaker whose name is in the form, if any
let isNameTyped = true; // false after "Add to", which selects a speaker explicitly

// Approximates the daemon's comparison. It refuses to create a speaker whose name this misses.
const getNameKey = (name) => name.normalize().trim().replace(/\s+/g, " ").toLowerCase();

const hasUnsavedAudio = () => ["recording", "review"].includes(currentStep) || form.disabled;

function showStep(step, recording = null) {
  [currentStep, unsavedRecording] = [step, recording];
  for (const panel of card.querySelectorAll("[data-step]")) panel.hidden = panel.dataset.step !== step;
  nameInput.disabled = step === "trial";
  trialStartMs = step === "trial" ? performance.now() : null;
  setAudioSource(getElement("playback"), recording);
  renderNameNotice();
}

function setName(name) {
  if (nameInput.value !== name) nameInput.value = name;
  selectedSpeaker = state.device.speakers.find((speaker) => getNameKey(speaker.name) === getNameKey(name));
  renderNameNotice();
}

function renderNameNotice() {
  const isShown = selectedSpeaker && currentStep !== "trial";
  updateText(getElement("name-notice"), isShown ? `${selectedSpeaker.name} is already enrolled, so this adds to their voice.` : "");
}

// Follows a rename or a deletion, so that saving cannot recreate the old name.
export function syncSelectedSpeaker() {
  setName(selectedSpeaker ? (findSpeakerById(selectedSpeaker.id)?.name ?? "") : nameInput.value);
}

function requireName() {
  if (nameInput.value.trim()) return nameInput.value;
  nameInput.focus();
  throw new PageError({ code: "invalid_name", message: "the name is empty", hint: "type a name first" });
}

function renderRecordingProgress(speechSeconds) {
  const max = state.device.target_seconds;
  Object.assign(getElement("progress"), { max, value: speechSeconds });
  getElement("progress-text").textContent = `${Math.min(max, Math.round(speechSeconds))} of ${max} s of speech`;
}

async function recordSpeech() {
  requireName();
  const [blocks, controller] = [[], new AbortController()];
  getElement("stop").onclick = () => controller.abort("stop");
  getElement("cancel").onclick = () => controller.abort("cancel");
  getElement("prompt-text").textContent = state.device.prompt_text;
  renderRecordingProgress(0);
  showStep("recording");
  card.scrollIntoView();
  let streamError = null;
  try {
    for await (const block of streamAction("record_audio", controller.signal)) {
      blocks.push(block);
      renderRecordingProgress(block.speech_seconds);
    }
  } catch (error) {
    if (!controller.signal.aborted) streamError = error;
  }
  if (controller.signal.reason === "cancel") return showStep("start");
  const durationError = checkSpeechDuration(blocks.at(-1)?.speech_seconds ?? 0);
  if (durationError) showStep("start");
  else showStep("review", encodePcmAsWav(blocks));
  if (streamError || durationError) throw streamError ?? durationError;
}

// Returns an error, or null if `speechSeconds` is sufficient.
function checkSpeechDuration(speechSeconds) {
  const { min_seconds: minSeconds, target_seconds: targetSeconds } = state.device;
  if (!speechSeconds) {
    return new PageError({ code: "no_speech", message: "no speech was detected", hint: "stand closer to the device, and record again" });
  }
  if (selectedSpeaker || speechSeconds >= minSeconds) return null;
  return new PageError({
    code: "too_short",
    message: `the recording has ${speechSeconds.toFixed(1)} s of speech, below the minimum of ${minSeconds} s`,
    hint: `record again, for about ${targetSeconds} s`,
  });
}

// A visitor may have the name of an enrolled speaker, and not know it.
function confirmExistingName(name) {
  const text = `${name} is already enrolled. If this is someone else, cancel and use another name.`;
  return requestConfirmation({ title: `Add to the existing ${name}?`, text, acceptLabel: "Same person" });
}

// The form is disabled meanwhile, because the request cannot be canceled.
async function saveEnrollment(files) {
  const body = { name: requireName(), speaker_id: selectedSpeaker?.id };
  const isFirstEnrollment = !state.device.speakers.length;
  if (selectedSpeaker && isNameTyped && !(await confirmExistingName(selectedSpeaker.name))) return;
  form.disabled = true;
  try {
    body.files = await runWithProgress("Reading the audio", () => prepareUploads(files));
    const question = { title: `Save this as ${body.name}?`, acceptLabel: "Save anyway" };
    const result = await callWithConfirmation("Saving", "enroll_speaker", body, question);
    if (!result) return;
    const outcome = result.recording_ids.length || result.added_seconds ? "Saved." : "Nothing was added.";
    getElement("saved").textContent = `${outcome} ${result.name} has ${formatSpeech(result.total_seconds)}.`;
    getElement("warnings").replaceChildren(...createListItems(result.warnings.map(formatSentence)));
    showStep("trial");
    if (isFirstEnrollment) offerCampplus();
  } finally {
    form.disabled = false;
  }
}

// Shows the latest turn that began after the enrollment was saved.
export function renderTrial() {
  if (trialStartMs === null) return;
  const elapsedSeconds = (performance.now() - trialStartMs) / 1000;
  const turn = state.monitor.turns.find(({ event, age_seconds }) => age_seconds + event.end - event.start < elapsedSeconds);
  updateText(applySpeakerColor(getElement("trial"), turn?.event.speaker), turn ? (turn.event.speaker ?? "No name") : "Listening");
  updateText(getElement("trial-outcome"), turn ? formatOutcome(turn) : "");
  updateText(getElement("trial-hint"), turn ? formatTurnHint(turn) : "");
  const buttonsKey = [state.monitor.revision, turn?.event, turn?.has_audio];
  updateChildren(getElement("trial-actions"), buttonsKey, () => (turn ? createTurnMissButtons(turn) : []));
}

export function startAddition({ name }) {
  card.scrollIntoView();
  if (hasUnsavedAudio()) {
    throw new PageError({ code: "unsaved_recording", message: `the recording of ${nameInput.value} is not saved`, hint: "save or discard it first" });
  }
  showStep("start");
  setName(name);
  isNameTyped = false;
  getElement("record").focus();
}

nameInput.oninput = () => {
  isNameTyped = true;
  setName(nameInput.value);
};
bindClick(getElement("record"), recordSpeech);
bindClick(getElement("save"), () => saveEnrollment([unsavedRecording]));
bindFileInput(getElement("choose-files"), getElement("files"), saveEnrollment);
bindClick(getElement("choose-files"), () => requireName() && getElement("files").click());
for (const button of card.querySelectorAll("[data-restart]")) {
  button.onclick = () => {
    if (currentStep === "trial") setName(""); // otherwise the next speaker would be added to this one
    showStep("start");
  };
}
addEventListener("beforeunload", (event) => hasUnsavedAudio() && event.preventDefault());
