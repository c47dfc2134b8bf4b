// The HTTP client for the daemon's private API. Every request has a timeout.

// An error with the same fields as the daemon's replies. Branch on `code`, never on the text.
export class PageError extends Error {
  constructor({ code, message, hint }, requiresConfirmation = false) {
    super(message);
    Object.assign(this, { code, hint, requiresConfirmation });
  }
}

export const POLL_TIMEOUT_MS = 5000;
const DEFAULT_TIMEOUT_MS = 20_000;
export const LONG_TIMEOUT_MS = 900_000; // a Raspberry Pi needs minutes to embed ten minutes of audio

const [HTTP_UNAUTHORIZED, HTTP_CONFLICT] = [401, 409];
const UNREACHABLE = { code: "unreachable", message: "the device does not respond", hint: "check that it is on and that edgeid is running" };
const TIMED_OUT = { code: "timeout", message: "the device did not respond in time", hint: "check whether the change was made before you try again" };
const INTERNAL_ERROR = { code: "internal_error", message: "the request failed unexpectedly", hint: "see the daemon's log" };
// The server's router and limits reply in plain text.
const ERRORS_BY_STATUS = {
  404: { code: "invalid_request", message: "this page is from another version of edgeid", hint: "reload it" },
  413: { code: "limit_exceeded", message: "the request exceeds the device's size limit", hint: "send less" },
  503: { code: "busy", message: "the device has too many connections", hint: "try again" },
};

const pendingRequests = new Set();

// Aborts one request when `timeoutMs` elapses, or when the caller's `signal` is aborted.
class PendingRequest {
  #controller = new AbortController();
  #timeoutMs;
  #timer;

  constructor({ timeoutMs = DEFAULT_TIMEOUT_MS, signal }) {
    this.#timeoutMs = timeoutMs;
    this.signal = this.#controller.signal;
    signal?.addEventListener("abort", () => this.abort());
    pendingRequests.add(this);
    this.restartTimer();
  }

  restartTimer() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.abort(), this.#timeoutMs);
  }

  abort() {
    this.#controller.abort();
  }

  close() {
    clearTimeout(this.#timer);
    pendingRequests.delete(this);
  }

  throwNetworkError = () => {
    throw new PageError(this.signal.aborted && this.#timeoutMs > POLL_TIMEOUT_MS ? TIMED_OUT : UNREACHABLE);
  };
}

export const abortPendingRequests = () => pendingRequests.forEach((request) => request.abort());

// A token arrives in the URL's fragment, which is never sent, and is removed from the address bar.
// It replaces the stored token only after it has been accepted, so a stale bookmark is harmless.
let fragmentToken = null;
async function sendAuthorized(sendWithToken) {
  if (location.hash) {
    fragmentToken = location.hash.slice(1);
    history.replaceState(null, "", location.pathname);
  }
  const candidateToken = fragmentToken;
  if (candidateToken) {
    const response = await sendWithToken(candidateToken);
    if (response.ok) localStorage.token = candidateToken;
    const isRejected = response.status === HTTP_UNAUTHORIZED;
    if ((response.ok || isRejected) && fragmentToken === candidateToken) fragmentToken = null;
    if (!isRejected) return response;
  }
  return sendWithToken(localStorage.token ?? "");
}

async function postAction(action, body, request) {
  const response = await sendAuthorized((token) => {
    const headers = { Authorization: `Bearer ${encodeURIComponent(token)}` };
    return fetch(`api/${action}`, { method: "POST", headers, body: JSON.stringify(body), signal: request.signal }).catch(request.throwNetworkError);
  });
  if (response.ok) return response;
  const details = await response.json().catch(() => ERRORS_BY_STATUS[response.status] ?? INTERNAL_ERROR);
  throw new PageError(details, response.status === HTTP_CONFLICT);
}

export async function callAction(action, body = {}, timeoutMs) {
  const request = new PendingRequest({ timeoutMs });
  try {
    const response = await postAction(action, body, request);
    return await response.json().catch(request.throwNetworkError);
  } finally {
    request.close();
  }
}

// Yields each value of a JSON Lines response. The timeout applies to the gap between two chunks.
export async function* streamAction(action, signal) {
  const request = new PendingRequest({ signal });
  try {
    const reader = (await postAction(action, {}, request)).body.pipeThrough(new TextDecoderStream()).getReader();
    let partialLine = "";
    for (let chunk; !(chunk = await reader.read().catch(request.throwNetworkError)).done; ) {
      request.restartTimer();
      const lines = (partialLine + chunk.value).split("\n");
      partialLine = lines.pop();
      for (const value of lines.map((line) => JSON.parse(line))) {
        if (value.error) throw new PageError(value.error);
        yield value;
      }
    }
  } finally {
    request.close();
  }
}

export const decodeBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
