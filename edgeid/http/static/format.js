// Formats values and errors as text.

export const formatConfidence = (confidence) => `${Math.min(99, Math.round(100 * confidence))}% sure`;

// The confidence of a named turn, or the explanation of a miss.
export const formatOutcome = ({ event, miss_text: missText }) => missText ?? formatConfidence(event.confidence);

export function formatDuration(seconds) {
  const wholeSeconds = Math.round(seconds);
  return `${Math.floor(wholeSeconds / 60)}:${String(wholeSeconds % 60).padStart(2, "0")}`;
}

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const formatDateTime = (timeMs) => new Date(timeMs).toLocaleString([], { dateStyle: "short", timeStyle: "short" });

// Keeps a decimal below 10 s, so that a short clip is not shown as 0 s.
export const formatSpeech = (seconds) => `${seconds.toFixed(seconds < 10 ? 1 : 0)} s of speech`;

// Capitalizes only an ordinary word, so that a leading file name keeps its case.
export const formatSentence = (text) =>
  text.replace(/^(?!edgeid )[a-z](?=[a-z']* )/, (letter) => letter.toUpperCase()) + (/[.?]$/.test(text) ? "" : ".");

export const formatError = ({ message, hint }) => [message, hint].filter(Boolean).map(formatSentence).join(" ");
