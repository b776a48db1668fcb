// Calls the API, and converts each failure to a message.
// URLs are relative, so that the page works under a path prefix.

const REQUEST_TIMEOUT_MS = 35_000; // The server's own default timeout is 30 seconds.
const RETRYABLE_ERRORS = {
  408: "The review did not reach the server in time.",
  429: "The server is busy.",
  502: "The server cannot be reached.",
  503: "The server is not ready.",
  504: "The server took too long.",
};

let serverInfo; // The last response of /info.

class HttpError extends Error {
  constructor(status) {
    super(`HTTP ${status}`);
    this.status = status;
  }
}

/** Returns `{rating}`, or else `{message}` with an optional `shouldRetry` or `needsKey`. */
export async function fetchRating(text, apiKey, abortSignal) {
  const signal = AbortSignal.any([abortSignal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)]);
  // A header holds bytes, and fetch throws on a code point above 255.
  const keyBytes = String.fromCharCode(...new TextEncoder().encode(apiKey));
  const headers = apiKey ? { Authorization: `Bearer ${keyBytes}` } : {};

  async function fetchJson(path, body) {
    const method = body ? "POST" : "GET";
    const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) });
    if (!response.ok) throw new HttpError(response.status);
    return response.json();
  }

  try {
    serverInfo ??= await fetchJson("info");
    const lengthError = checkTextLength(text);
    if (lengthError) return { message: `No rating: ${lengthError}` };
    const [explanation, { predictions }] = await Promise.all([
      fetchJson("explain", { text }),
      fetchJson("predict", { text, sentences: true }),
    ]);
    if (explanation.stars) return { rating: { ...explanation, sentences: predictions[0].sentences } };
    return { message: text.trim() ? `No rating: ${formatReason(explanation.reason)}` : "Waiting for a review." };
  } catch (error) {
    if (error instanceof HttpError) return describeHttpError(error.status, apiKey);
    const message = signal.aborted ? "The server did not answer." : "The server cannot be reached.";
    return { message, shouldRetry: true };
  }
}

/** Returns an error message if `text` exceeds the server's limit, once that is known. */
export function checkTextLength(text) {
  const maxChars = serverInfo?.limits.max_text_chars ?? Infinity;
  // The server counts code points, so a surrogate pair is one character.
  const charCount = text.replace(/[\uD800-\uDBFF][\uDC00-\uDFFF]/g, " ").length;
  if (charCount <= maxChars) return null;
  return `this review has ${formatCount(charCount)} characters, and the limit is ${formatCount(maxChars)}.`;
}

function formatCount(count) {
  return count.toLocaleString("en");
}

function describeHttpError(status, apiKey) {
  if (status === 401) {
    const message = apiKey
      ? "That API key is wrong. Check it for a missing or stray character."
      : "This server needs its API key. Enter it under the review.";
    return { message, needsKey: true };
  }
  if (status === 413 && serverInfo) {
    const maxBytes = formatCount(serverInfo.limits.max_body_bytes);
    return { message: `No rating: this review is too large. The server accepts ${maxBytes} bytes in a request.` };
  }
  if (status in RETRYABLE_ERRORS) return { message: RETRYABLE_ERRORS[status], shouldRetry: true };
  return { message: `The server failed (status ${status}). Its log has the cause.` };
}

function formatReason(reason) {
  const languages = new Intl.ListFormat("en-GB").format(serverInfo.training.languages ?? []);
  return {
    empty: "there is no review in this text.",
    no_opinion: "this text holds no opinion.",
    too_long: "this review is too long.",
    unknown_words: `the model does not know these words. It reads ${languages || "only the languages that it was trained on"}.`,
  }[reason];
}
