// Switches between the sections, and polls the daemon to update them.
import "./analysis.js";
import { abortPendingRequests, callAction, PageError, POLL_TIMEOUT_MS } from "./api.js";
import { renderInstallation } from "./campplus.js";
import { assignSpeakerColors } from "./colors.js";
import { getElement, updateMessage } from "./dom.js";
import { renderTrial, syncSelectedSpeaker } from "./enrollment.js";
import { formatError } from "./format.js";
import { renderLive } from "./live.js";
import { checkMicrophone } from "./microphone.js";
import { refreshRecordings } from "./recordings.js";
import { renderSpeakers } from "./speakers.js";
import { state } from "./state.js";
import { renderStatus } from "./status.js";
import { closeExpiredTurnEnrollment, renderSpeakerOptions } from "./turn-enrollment.js";

const POLL_MS = 300;
const RETRY_MS = 1000;
const MAX_FAILED_POLLS = 5; // in a row, after which no pending request is expected to complete
const STALLED_LOOP = { code: "stalled", message: "edgeid has stopped processing audio", hint: "restart it if this lasts" };

let failedPollCount = 0;

function selectTab(tab) {
  sessionStorage.tab = tab;
  for (const button of document.querySelectorAll("nav button")) {
    button.setAttribute("aria-current", button.dataset.tab === tab);
    getElement(button.dataset.tab).hidden = button.dataset.tab !== tab;
  }
}

async function refreshDeviceState() {
  const isFirstLoad = !state.device;
  state.device = await callAction("get_device_state");
  assignSpeakerColors();
  getElement("device").textContent = state.device.name;
  if (isFirstLoad) selectTab(sessionStorage.tab ?? (state.device.speakers.length ? "live" : "people"));
  renderSpeakers();
  syncSelectedSpeaker();
  renderSpeakerOptions();
  await refreshRecordings();
}

async function refreshLiveState() {
  const { monitor, campplus } = await callAction("get_live_state", {}, POLL_TIMEOUT_MS);
  if (monitor.is_stalled) throw new PageError(STALLED_LOOP);
  if (monitor.revision !== state.monitor?.revision) await refreshDeviceState();
  state.monitor = monitor;
  closeExpiredTurnEnrollment();
  renderInstallation(campplus);
  if (monitor.status) [renderLive, renderTrial, renderStatus].forEach((renderSection) => renderSection());
  await checkMicrophone();
}

// A hidden tab does not poll, so the daemon discards the audio that it buffers for the page.
async function pollDaemon() {
  if (document.hidden) return setTimeout(pollDaemon, POLL_MS);
  let pollError = null;
  try {
    await refreshLiveState();
  } catch (error) {
    [pollError, state.monitor] = [error, null];
  }
  failedPollCount = pollError?.code === "unreachable" ? failedPollCount + 1 : 0;
  if (failedPollCount === MAX_FAILED_POLLS) abortPendingRequests();
  updateMessage(getElement("connection-error"), pollError ? formatError(pollError) : "");
  document.querySelector("main").hidden = !state.device || pollError?.code === "invalid_token";
  for (const element of document.querySelectorAll("[data-live]")) element.hidden = Boolean(pollError); // stale
  setTimeout(pollDaemon, pollError ? RETRY_MS : POLL_MS);
}

document.querySelector("nav").onclick = ({ target }) => target.dataset.tab && selectTab(target.dataset.tab);
pollDaemon();
