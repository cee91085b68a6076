// Removal of deleted words from the other fields of a transcript that can repeat them.

const REDACTION_MARGIN_SECONDS = 1; // an echo or an alternative hypothesis can be this far away
const REDACTED_SETTINGS = ["initial_prompt", "hotwords"];

// Return `text` without the occurrences of `words`, or "" if no letter or digit remains.
function removeOccurrences(text, words) {
  let result = text;
  for (const word of new Set(words.map(({ word }) => normalizeWord(word)).filter(Boolean))) {
    const escaped = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    const letter = `[[\\p{L}\\p{N}]--${UNSPACED_CHARACTER.source}]`;
    const pattern = UNSPACED_CHARACTER.test(word)
      ? escaped
      : `\\s*(?<!${letter})${escaped}(?!${letter})`;
    result = result.replace(new RegExp(pattern, "giv"), "");
  }
  return result === text || /[\p{L}\p{N}]/u.test(result) ? result : "";
}

// Return those of `deletedWords` that do not occur in `words`.
function findAbsentWords(deletedWords, words) {
  const texts = new Set(words.map(({ word }) => normalizeWord(word)));
  return deletedWords.filter(({ word }) => !texts.has(normalizeWord(word)));
}

// Return the text of a left-out item without the words that were deleted at its time.
function redactItemText(draft, item) {
  if (item.removedSegment) return "";
  const span = {
    start: item.start - REDACTION_MARGIN_SECONDS,
    end: item.end + REDACTION_MARGIN_SECONDS,
  };
  const deletedWords = draft.deletedWords.filter(
    (word) => spansOverlap(word, span) && findAbsentWords([word], draft.getItemWords(word)).length,
  );
  return removeOccurrences(item.text, deletedWords);
}

// Return the settings without the deleted words that no longer occur in the transcript.
function redactSettings(draft) {
  const settings = { ...draft.metadata.settings };
  const words = draft.segments.flatMap(({ words }) => words);
  const absentWords = findAbsentWords(draft.deletedWords, words);
  const redact = (value) =>
    Array.isArray(value)
      ? value.map(redact).filter(Boolean)
      : removeOccurrences(value, absentWords);
  for (const key of REDACTED_SETTINGS) if (settings[key]) settings[key] = redact(settings[key]);
  return settings;
}
