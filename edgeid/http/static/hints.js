// The hint for a miss, in the page's terms, and the buttons that act on it.
import { offerCampplus } from "./campplus.js";
import { createButton } from "./notifications.js";
import { state } from "./state.js";
import { openTurnEnrollment } from "./turn-enrollment.js";

const CAMPPLUS_HINT = "CAM++, a larger model, misses fewer names.";

// An earlier turn's `add_campplus` is obsolete once CAM++ is installed.
const getTurnHint = ({ hint, final }) => (!final ? null : hint === "add_campplus" && !state.device.campplus_offer ? "add_recording" : hint);

// Diarization does not know whether this device can run CAM++.
const getFileHint = ({ hint }) => (hint === "add_recording" && state.device.campplus_offer ? "add_campplus" : hint);

const createHintButtons = (hint) => (hint === "add_campplus" ? [createButton("Add CAM++", offerCampplus)] : []);

export function formatTurnHint({ event, has_audio: hasAudio }) {
  const recordingHint = hasAudio
    ? `If it was ${event.closest}, press “That was me” to add a recording from this microphone.`
    : `If it was ${event.closest}, speak again with this page open, and press “That was me”.`;
  const texts = { speak_longer: "Speak for longer.", add_recording: recordingHint, add_campplus: CAMPPLUS_HINT };
  return texts[getTurnHint(event)] ?? "";
}

export function createTurnMissButtons({ event, has_audio: hasAudio }, details = "") {
  const buttons = createHintButtons(getTurnHint(event));
  if (hasAudio && state.device.speakers.length) buttons.push(createButton("That was me", () => openTurnEnrollment(event.turn, details)));
  return buttons;
}

export function formatFileHint(speaker) {
  const texts = {
    speak_longer: "Use a recording in which they speak for longer.",
    add_recording: `If it is ${speaker.closest}, add a recording from the same microphone, under People.`,
    add_campplus: CAMPPLUS_HINT,
  };
  return texts[getFileHint(speaker)] ?? "";
}

export const createFileMissButtons = (speaker) => createHintButtons(getFileHint(speaker));
