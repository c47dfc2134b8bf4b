// The Test section: renders the daemon's analysis of an uploaded recording.
import { decodeBase64 } from "./api.js";
import { getDisplayLabels, renderDiarization } from "./diarization.js";
import { applySpeakerColor } from "./colors.js";
import { createColorDot, createElement, createListItems, getElement } from "./dom.js";
import { formatDuration } from "./format.js";
import { bindFileInput, callLongAction, runWithProgress } from "./notifications.js";
import { prepareUploads } from "./uploads.js";

const COLORMAP = [[12, 16, 48], [40, 90, 140], [45, 175, 140], [250, 230, 90]]; // RGB, dark to bright

async function analyzeFile([file]) {
  getElement("analysis").hidden = true;
  getElement("test-name").textContent = file.name;
  const [upload] = await runWithProgress("Reading the audio", () => prepareUploads([file]));
  const analysis = await callLongAction("Listening to it", "analyze_recording", upload);
  const { diarization, plotted_names: names } = analysis;
  const turns = diarization.segments.map((segment, index) => ({ ...segment, points: analysis.score_points[index] }));
  getElement("test-warnings").replaceChildren(...createListItems(analysis.warnings));
  renderDiarization(analysis, file.name);
  renderTurnTable(names, turns, getDisplayLabels(diarization.speakers));
  drawHeatmap(getElement("bands"), analysis.bands);
  drawHeatmap(getElement("cepstra"), analysis.cepstra);
  drawScorePlot(diarization.seconds, names, turns);
  getElement("analysis").hidden = false;
}

function drawHeatmap(canvas, { row_count: rowCount, pixels }) {
  const intensities = decodeBase64(pixels);
  const image = new ImageData(intensities.length / rowCount, rowCount);
  intensities.forEach((intensity, index) => {
    const [x, y] = [Math.floor(index / rowCount), rowCount - 1 - (index % rowCount)];
    if (intensity) image.data.set([...interpolateColor(intensity), 255], 4 * (y * image.width + x));
  });
  Object.assign(canvas, { width: image.width, height: rowCount }).getContext("2d").putImageData(image, 0, 0);
}

function interpolateColor(intensity) {
  const position = (intensity / 256) * (COLORMAP.length - 1);
  const [lower, upper] = COLORMAP.slice(Math.floor(position));
  return lower.map((component, index) => component + (upper[index] - component) * (position % 1));
}

function drawScorePlot(totalSeconds, names, turns) {
  const plot = getElement("score-plot");
  const allSums = turns.flatMap(({ points }) => points.flatMap(({ sums }) => sums));
  const [minSum, maxSum] = [Math.min(0, ...allSums), Math.max(0.1, ...allSums)];
  const formatPoint = (time, sum) => `${(1000 * time) / totalSeconds},${190 - (180 * (sum - minSum)) / (maxSum - minSum)}`;
  const createPolyline = (name, coordinates) => {
    const polyline = document.createElementNS(plot.namespaceURI, "polyline");
    polyline.setAttribute("points", coordinates.join(" "));
    return applySpeakerColor(polyline, name);
  };
  const polylines = turns.flatMap(({ start, points }) =>
    names.map((name, index) => createPolyline(name, [formatPoint(start, 0), ...points.map(({ end, sums }) => formatPoint(end, sums[index]))])),
  );
  plot.replaceChildren(...polylines);
}

function renderTurnTable(names, turns, displayLabels) {
  const createNumberCell = (tag, ...content) => createElement(tag, { className: "number" }, ...content);
  const nameHeaders = names.map((name) => createNumberCell("th", createColorDot(name), " ", createElement("bdi", {}, name)));
  const headerRow = createElement("tr", {}, createElement("th", {}, "Time"), createElement("th", {}, "Speaker"), ...nameHeaders);
  const rows = turns.map(({ start, end, label, points }) => {
    const timeCell = createElement("td", {}, `${formatDuration(start)}–${formatDuration(end)}`);
    const speakerCell = createElement("td", {}, createElement("bdi", {}, displayLabels.get(label)));
    const sumCells = names.map((name, index) => {
      const cell = applySpeakerColor(createNumberCell("td", points.at(-1)?.sums[index].toFixed(2) ?? ""), name);
      cell.dataset.name = name; // replaces the header row on a narrow screen
      return cell;
    });
    return createElement("tr", {}, timeCell, speakerCell, ...sumCells);
  });
  getElement("test-turns").replaceChildren(headerRow, ...rows);
}

bindFileInput(getElement("choose-test"), getElement("test-file"), analyzeFile);
