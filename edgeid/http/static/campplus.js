// Offers CAM++, and shows the progress and the result of its installation.
import { callAction } from "./api.js";
import { getElement, updateText } from "./dom.js";
import { bindClick, showError, showToast } from "./notifications.js";
import { state } from "./state.js";

let isRunning = false;
let pendingAttempt = null; // the installation whose result this page has yet to report

export function offerCampplus() {
  if (!state.device.campplus_offer || isRunning) return;
  getElement("campplus-offer").textContent = state.device.campplus_offer;
  getElement("campplus-dialog").showModal();
}

export function renderInstallation(installation) {
  isRunning = installation.state === "running";
  getElement("campplus-status").hidden = !isRunning;
  if (isRunning) {
    pendingAttempt = installation.attempt;
    renderProgress(installation);
  } else if (installation.attempt === pendingAttempt) {
    pendingAttempt = null;
    if (installation.error) showError(installation.error);
    else showToast("CAM++ is installed and in use.");
  }
}

function renderProgress({ downloaded_bytes: downloadedBytes, total_bytes: totalBytes }) {
  const progress = getElement("campplus-progress");
  const isDownloaded = totalBytes > 0 && downloadedBytes === totalBytes;
  updateText(getElement("campplus-status-text"), isDownloaded ? "Installing CAM++" : "Downloading CAM++");
  if (downloadedBytes < totalBytes) progress.value = downloadedBytes / totalBytes;
  else progress.removeAttribute("value"); // indeterminate
}

bindClick(getElement("campplus-accept"), async () => {
  getElement("campplus-dialog").close();
  pendingAttempt = (await callAction("install_campplus")).attempt;
});
getElement("campplus-decline").onclick = () => getElement("campplus-dialog").close();
