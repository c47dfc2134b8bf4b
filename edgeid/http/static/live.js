// The Live section: the current speaker, the scores and the recent turns.
import { callAction } from "./api.js";
import { applySpeakerColor } from "./colors.js";
import { requestConfirmation } from "./dialogs.js";
import { createCaption, createColorDot, createElement, createTimelineSpan, getElement, updateChildren, updateMessage, updateText } from "./dom.js";
import { formatOutcome, formatSentence } from "./format.js";
import { createTurnMissButtons, formatTurnHint } from "./hints.js";
import { createButton, showToast } from "./notifications.js";
import { state } from "./state.js";

const SPEAKER_DISPLAY_SECONDS = 4; // after the turn ends
const TIMELINE_SECONDS = 60;
const MIN_LEVEL_DBFS = -70;
const FULL_SCALE_SCORE = 5;

const formatWidth = (fraction) => `${100 * Math.max(0, Math.min(1, fraction))}%`;
const getDuration = ({ event }) => event.end - event.start;
const isRecent = (turn, maxAgeSeconds) => !turn.event.final || turn.age_seconds < maxAgeSeconds;

export function renderLive() {
  const { turns, level_dbfs: level } = state.monitor;
  getElement("level").style.width = formatWidth(1 - (level ?? MIN_LEVEL_DBFS) / MIN_LEVEL_DBFS);
  getElement("level-text").textContent = level === null ? "none" : `${Math.round(level)} dB`;
  renderCurrentSpeaker(turns.find((turn) => isRecent(turn, SPEAKER_DISPLAY_SECONDS)));
  renderScores(turns[0]?.scores ?? []);
  getElement("timeline").replaceChildren(...turns.map(createTurnSpan));
  renderLegend(turns.filter((turn) => isRecent(turn, TIMELINE_SECONDS)));
  renderTurnRows(turns);
}

// Each turn keeps its row, so that a new turn disturbs neither the focus nor the scroll position.
function renderTurnRows(turns) {
  const list = getElement("turns");
  const rowsByTurnId = new Map([...list.children].map((row) => [row.dataset.turnId, row]));
  const rows = turns.map((turn) => {
    const row = rowsByTurnId.get(turn.event.turn) ?? createElement("li");
    row.dataset.turnId = turn.event.turn;
    updateChildren(row, [state.monitor.revision, turn.event, turn.has_audio], () => createTurnContent(turn));
    return row;
  });
  for (const row of rowsByTurnId.values()) if (!rows.includes(row)) row.remove();
  rows.forEach((row, index) => list.children[index] !== row && list.insertBefore(row, list.children[index] ?? null));
}

function renderLegend(turns) {
  const names = [...new Set(turns.map(({ event }) => event.speaker))];
  const entries = names.map((name) => createElement("span", {}, createColorDot(name), " ", createElement("bdi", {}, name ?? "No name")));
  getElement("legend").replaceChildren(...entries);
}

function renderCurrentSpeaker(turn) {
  const { muted, paused, microphone } = state.monitor.status;
  const microphoneError = ["ok", "none"].includes(microphone) ? "" : formatSentence(microphone);
  const idleTitle = muted ? "Muted" : paused ? "Paused" : microphoneError ? "No audio" : "Listening";
  const [heading, detail] = ["speaker", "speaker-detail"].map(getElement);
  updateText(heading, turn ? (turn.event.speaker ?? "Someone") : idleTitle);
  if (turn?.event.speaker) applySpeakerColor(heading, turn.event.speaker);
  else heading.style.removeProperty("--color");
  updateMessage(detail, turn ? formatOutcome(turn) : microphoneError);
  detail.classList.toggle("error", Boolean(microphoneError && !turn));
}

function renderScores(scores) {
  getElement("scores-title").hidden = !scores.length;
  const rows = scores.map(([name, score]) => {
    const fill = applySpeakerColor(createElement("span"), name);
    fill.style.width = formatWidth(score / Math.max(FULL_SCALE_SCORE, scores[0][1]));
    const meter = createElement("span", { className: "meter" }, fill);
    const value = createElement("span", { className: "number" }, score.toFixed(1));
    return createElement("div", { className: "score" }, createElement("bdi", {}, name), meter, value);
  });
  getElement("scores").replaceChildren(...rows);
}

function createTurnSpan(turn) {
  const [startAge, endAge] = [turn.age_seconds + getDuration(turn), turn.event.final ? turn.age_seconds : 0];
  return createTimelineSpan(turn.event.speaker, 1 - startAge / TIMELINE_SECONDS, 1 - endAge / TIMELINE_SECONDS);
}

function createTurnContent(turn) {
  const { speaker, satellite, final } = turn.event;
  const time = new Date(Date.now() - 1000 * turn.age_seconds).toLocaleTimeString();
  const details = [time, final ? `${getDuration(turn).toFixed(1)} s` : "speaking", formatOutcome(turn), satellite].filter(Boolean).join(" · ");
  const isCorrected = state.device.corrections.some((correction) => correction.turn_id === turn.event.turn);
  const title = isCorrected ? `Not ${speaker}` : (speaker ?? "No name");
  const content = [createColorDot(isCorrected ? null : speaker), createCaption(title, details, formatTurnHint(turn))];
  if (!speaker) content.push(createElement("span", { className: "buttons miss-actions" }, ...createTurnMissButtons(turn, details)));
  else if (final && !isCorrected) content.push(createButton("That wasn't me", () => addCorrection(turn.event, details)));
  return content;
}

// The question identifies the turn, because a new row may have moved another under the finger.
async function addCorrection({ turn, speaker }, details) {
  const text = `The voice in this turn will no longer be called ${speaker}. If it was ${speaker}, they will be missed more often.`;
  if (!(await requestConfirmation({ title: `Was this someone other than ${speaker}?`, items: [details], text, acceptLabel: "Someone else" }))) return;
  await callAction("add_correction", { turn_id: turn });
  showToast(`That voice will not be called ${speaker} again. You can undo this under People.`);
}
