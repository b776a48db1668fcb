// Updates the rating on the page whenever the review changes.

import { checkTextLength, fetchRating } from "./api.js";
import { highlightSpans } from "./highlight.js";

const DEBOUNCE_MS = 100;
const SLOW_RESPONSE_MS = 5000;
const INITIAL_RETRY_MS = 1000;
const MAX_RETRY_MS = 5000;
const LARGE_TEXT_CHARS = 200_000; // Laying out a much longer text freezes the tab.
const API_KEY_STORAGE_NAME = `starcast-api-key:${location.pathname}`;

const getElement = (id) => document.getElementById(id);
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

let abortController;
let timerId;

function cancelUpdate() {
  abortController?.abort();
  clearTimeout(timerId);
}

function setBusy(isBusy) {
  for (const id of ["rating", "why", "sentence-card"]) getElement(id).ariaBusy = String(isBusy);
}

/** Dims the stale result, and requests a new one after the debounce delay. */
function scheduleUpdate() {
  cancelUpdate();
  timerId = setTimeout(updateRating, DEBOUNCE_MS);
  setBusy(true);
}

async function updateRating(retryMs = INITIAL_RETRY_MS) {
  abortController = new AbortController();
  const { signal } = abortController;
  const text = getElement("review").value;
  renderCurlCommand(text);
  timerId = setTimeout(() => renderMessage("The server has not answered yet. Still trying…"), SLOW_RESPONSE_MS);
  const { rating, message, shouldRetry, needsKey } = await fetchRating(text, getElement("key").value.trim(), signal);
  if (signal.aborted) return;
  clearTimeout(timerId);
  if (shouldRetry) timerId = setTimeout(updateRating, retryMs, Math.min(2 * retryMs, MAX_RETRY_MS));
  if (needsKey) {
    showKeyField();
    renderCurlCommand(text);
  }
  renderResult(text, rating, shouldRetry ? `${message} Trying again…` : message);
}

function showKeyField() {
  getElement("key-field").hidden = false;
  getElement("key-note").hidden = false;
}

function renderMessage(message) {
  renderResult("", null, message);
}

function renderResult(text, rating, message) {
  const { stars, expected_stars, confidence, probabilities, spans, sentences = [] } = rating ?? {};
  getElement("summary").textContent =
    message ?? `${stars} of 5 stars, ${formatPercent(confidence)} sure. The mean is ${expected_stars.toFixed(1)}.`;
  for (let index = 0; index < 5; index++) {
    const row = getElement("probabilities").children[index];
    getElement("stars").children[index].classList.toggle("filled", index < stars);
    row.classList.toggle("selected", index + 1 === stars);
    row.querySelector("i").style.width = formatPercent(probabilities?.[index] ?? 0);
    row.querySelector("b").textContent = rating ? formatPercent(probabilities[index]) : "";
  }
  const codePoints = rating ? [...text] : []; // The server's offsets count code points.
  getElement("why").hidden = !rating;
  getElement("words").replaceChildren(rating ? highlightSpans(codePoints, spans) : "");
  getElement("sentence-card").hidden = sentences.length < 2;
  getElement("sentences").replaceChildren(...sentences.map((sentence) => createSentenceItem(codePoints, sentence)));
  setBusy(false);
}

function createSentenceItem(codePoints, { start, end, stars }) {
  const label = document.createElement("b");
  label.textContent = stars ? `${stars} ${stars === 1 ? "star" : "stars"}` : "no rating";
  label.classList.toggle("positive", stars >= 4);
  label.classList.toggle("negative", stars === 1 || stars === 2);
  const content = document.createElement("span");
  content.dir = "auto";
  content.textContent = codePoints.slice(start, end).join("");
  const item = document.createElement("li");
  item.append(label, content);
  return item;
}

function renderCurlCommand(text) {
  const quoteForShell = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  const keyOption = getElement("key-field").hidden ? "" : ' -H "Authorization: Bearer $STARCAST_API_KEY"';
  const url = quoteForShell(location.origin + new URL("predict", location).pathname);
  const body = text.length > LARGE_TEXT_CHARS ? "@request.json" : quoteForShell(JSON.stringify({ text }));
  getElement("curl").textContent = `curl ${url}${keyOption} -d ${body}`;
  getElement("copy").textContent = "Copy";
}

// sessionStorage keeps the key for this tab only.
getElement("key").value = sessionStorage.getItem(API_KEY_STORAGE_NAME) ?? "";
if (getElement("key").value) showKeyField();
getElement("key").addEventListener("input", (event) => {
  sessionStorage.setItem(API_KEY_STORAGE_NAME, event.target.value);
  scheduleUpdate();
});

// This fires on the first load, and after Back once the browser has restored the text.
addEventListener("pageshow", scheduleUpdate);
getElement("review").addEventListener("input", scheduleUpdate);
getElement("review").addEventListener("beforeinput", (event) => {
  const lengthError = event.data?.length > LARGE_TEXT_CHARS && checkTextLength(event.data);
  if (!lengthError) return;
  event.preventDefault();
  cancelUpdate();
  renderMessage(`Not inserted: ${lengthError}`);
});

for (const button of getElement("examples").children) {
  button.addEventListener("click", (event) => {
    const textarea = getElement("review");
    textarea.focus();
    textarea.select();
    // Unlike assigning `value`, this goes on the undo stack.
    document.execCommand("insertText", false, button.value);
    if (event.pointerType === "touch") textarea.blur(); // A virtual keyboard would cover the rating.
  });
}

getElement("copy").addEventListener("click", async () => {
  getSelection().selectAllChildren(getElement("curl"));
  // `navigator.clipboard` is undefined outside a secure context.
  await navigator.clipboard?.writeText(getElement("curl").textContent);
  getElement("copy").textContent = navigator.clipboard ? "Copied" : "Selected";
});
