// Marks the words that raise or lower a rating.

const MIN_STRENGTH = 0.15; // A word with a smaller fraction of the largest weight is not marked.

// A word's weight is the change when it is left out. Leaving out an article, "and", "was" or a
// full stop breaks the sentence, so it gets a weight although it holds no opinion.
const PUNCTUATION = /^[.,;:'"“”‘’«»()–—-]$/;
const FUNCTION_WORDS = new Set(
  `a an the and is are was were be been it it's this that i we of to in
   der das den dem ein eine einen und ist sind waren es ich wir
   le la les un une et est sont était de du je nous
   el los las una y fue era
   il lo gli e è sono di
   het een en zijn ik
   o os um uma é foi`.split(/\s+/),
);

const weightFormat = new Intl.NumberFormat("en", {
  signDisplay: "always",
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
  maximumSignificantDigits: 1, // In a long review, a weight can be as small as 0.003.
  roundingPriority: "morePrecision",
});

/** Returns the text as nodes, with a <mark> around each word that has a significant weight. */
export function highlightSpans(codePoints, spans) {
  const words = spans.filter((span) => !PUNCTUATION.test(span.text) && !FUNCTION_WORDS.has(span.text.toLowerCase()));
  const maxWeight = words.reduce((max, word) => Math.max(max, Math.abs(word.weight)), 1e-6);
  const fragment = new DocumentFragment();
  let offset = 0;
  for (const { start, end, weight } of words) {
    const strength = Math.abs(weight) / maxWeight;
    if (strength < MIN_STRENGTH) continue;
    const mark = document.createElement("mark");
    mark.className = weight > 0 ? "positive" : "negative";
    mark.dataset.weight = weightFormat.format(weight); // The style sheet prints it beside the word.
    mark.style.setProperty("--strength", strength);
    mark.textContent = codePoints.slice(start, end).join("");
    fragment.append(codePoints.slice(offset, start).join(""), mark);
    offset = end;
  }
  fragment.append(codePoints.slice(offset).join(""));
  return fragment;
}
