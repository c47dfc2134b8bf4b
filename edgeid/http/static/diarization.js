// Renders a recording's diarization: the timeline, its legend and axis, and the download links.
import { applySpeakerColor } from "./colors.js";
import { createCaption, createElement, createTimelineSpan, getElement } from "./dom.js";
import { formatConfidence, formatDuration } from "./format.js";
import { createFileMissButtons, formatFileHint } from "./hints.js";

const TICK_INTERVALS_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300];
const MAX_TICKS = 6;
const FORMAT_TITLES = { table: "Text", rttm: "RTTM", srt: "SRT", csv: "CSV", json: "JSON" };

// Maps each label to its title. A speaker who was nearly named is not shown as `stranger-N`.
export function getDisplayLabels(speakers) {
  const getTitle = ({ label, reason, closest }) => {
    if (!["uncertain", "ambiguous"].includes(reason)) return label;
    return closest ? `Possibly ${closest}` : "No name";
  };
  return new Map(speakers.map((speaker) => [speaker.label, getTitle(speaker)]));
}

export function renderDiarization({ diarization: { seconds, speakers, segments }, miss_texts: missTexts, downloads }, fileName) {
  const displayLabels = getDisplayLabels(speakers);
  // Unnamed speakers differ by hatch angle, so that a color always denotes a name.
  const unnamedLabels = speakers.filter(({ speaker }) => !speaker).map(({ label }) => label);
  const applyPattern = (element, { label, speaker }) => {
    if (!speaker) element.classList.add("unnamed");
    element.style.setProperty("--hatch-angle", `${45 + 67 * unnamedLabels.indexOf(label)}deg`);
    return Object.assign(applySpeakerColor(element, speaker), { title: displayLabels.get(label) });
  };
  const spans = segments.map((segment) => applyPattern(createTimelineSpan(segment.speaker, segment.start / seconds, segment.end / seconds), segment));
  getElement("test-timeline").replaceChildren(...spans);
  const legendEntries = speakers.map((speaker, index) => {
    const detail = `${formatDuration(speaker.seconds)} · ${missTexts[index] ?? formatConfidence(speaker.confidence)}`;
    const caption = createCaption(displayLabels.get(speaker.label), detail, formatFileHint(speaker));
    const swatch = applyPattern(createElement("span", { className: "swatch" }), speaker);
    return createElement("li", {}, swatch, caption, ...createFileMissButtons(speaker));
  });
  getElement("test-legend").replaceChildren(...legendEntries);
  for (const axis of document.querySelectorAll("#analysis .ticks")) axis.replaceChildren(...createTicks(seconds));
  renderDownloadLinks(downloads, fileName.replace(/\.\w+$/, ""));
}

function createTicks(totalSeconds) {
  const interval = TICK_INTERVALS_SECONDS.find((candidate) => totalSeconds / candidate < MAX_TICKS);
  return Array.from({ length: Math.ceil((0.93 * totalSeconds) / interval) }, (_, index) => {
    const tick = createElement("span", {}, formatDuration(index * interval));
    tick.style.left = `${(100 * index * interval) / totalSeconds}%`;
    return tick;
  });
}

function renderDownloadLinks(downloads, stem) {
  for (const link of getElement("downloads").children) URL.revokeObjectURL(link.href);
  const links = Object.entries(FORMAT_TITLES).map(([format, title]) => {
    const href = URL.createObjectURL(new Blob([downloads[format]], { type: "application/octet-stream" }));
    return createElement("a", { href, download: `${stem}.${format === "table" ? "txt" : format}` }, title);
  });
  getElement("downloads").replaceChildren(...links);
}
