// Timestamps for edited words. Results are ordered, do not overlap and have positive durations.

const MIN_WORD_SECONDS = 0.01;
const MIN_INSERTED_WORD_SECONDS = 0.1; // below this, an insertion takes time from adjacent words

// Return new words for `text` that divide `span` in proportion to their lengths.
function createWords(text, span) {
  let offset = 0;
  const getTime = () => span.start + (getDuration(span) * offset) / text.length;
  return splitWords(text).map((word) => {
    const start = getTime();
    offset += word.length;
    return { word, start, end: getTime(), probability: 1, isEdited: true };
  });
}

// Map the times of `words` linearly onto `span`.
function scaleWords(words, span) {
  if (!words.length) return words;
  const oldSpan = getCoveringSpan(words);
  const factor = getDuration(span) / (getDuration(oldSpan) || 1);
  const mapTime = (time) => span.start + (time - oldSpan.start) * factor;
  return words.map((word) => ({ ...word, start: mapTime(word.start), end: mapTime(word.end) }));
}

// Round times, and delay words as far as needed to remove overlaps and zero durations.
// Unchanged words keep their identity.
function enforceMonotonicTimes(words) {
  let previousEnd = 0;
  return words.map((word) => {
    const start = Math.max(roundToMilliseconds(word.start), previousEnd);
    const end = roundToMilliseconds(Math.max(word.end, start + 0.001));
    previousEnd = end;
    return start === word.start && end === word.end ? word : { ...word, start, end };
  });
}

// Return `wordsBefore`, `newWords` and `wordsAfter` as one list, with `newWords` scaled to `span`.
// If `span` is too short, the two adjacent words each give up to half of their duration.
function spliceWords(wordsBefore, newWords, wordsAfter, span) {
  const [before, after] = [[...wordsBefore], [...wordsAfter]];
  let { start, end } = span;
  const getBorrowedSeconds = (word) =>
    clamp(newWords.length * MIN_INSERTED_WORD_SECONDS - (end - start), 0, getDuration(word) / 2);
  if (before.length && before.at(-1).end >= start && getBorrowedSeconds(before.at(-1))) {
    const previous = before.pop();
    start -= getBorrowedSeconds(previous);
    before.push({ ...previous, end: start });
  }
  if (after.length && after[0].start <= end && getBorrowedSeconds(after[0])) {
    end += getBorrowedSeconds(after[0]);
    after[0] = { ...after[0], start: end };
  }
  return [...before, ...scaleWords(newWords, { start, end }), ...after];
}

// Return the words of `text`. Words shared with `oldWords` keep their times and probabilities.
// New words get a normal speaking rate, and may extend the segment as far as `limits`.
function alignWords(oldWords, text, limits) {
  const parts = diffWords(oldWords, text);
  let before = [];
  let after = parts.flatMap(({ keptWord }) => keptWord ?? []);
  for (const { keptWord, text: newText, replacedWords } of parts) {
    if (keptWord) {
      before.push(after.shift());
      continue;
    }
    const newTexts = splitWords(newText);
    if (newTexts.length === replacedWords.length) {
      before.push(...newTexts.flatMap((word, index) => createWords(word, replacedWords[index])));
      continue;
    }
    const gap = { start: before.at(-1)?.end ?? limits.start, end: after[0]?.start ?? limits.end };
    const normalDuration = estimateDuration(newText);
    const oldDuration = replacedWords.length ? getDuration(getCoveringSpan(replacedWords)) : 0;
    const start = replacedWords[0]?.start ?? (before.length ? gap.start : gap.end);
    const span = fitSpan(start, clamp(oldDuration, normalDuration, 2 * normalDuration), gap);
    const newWords = createWords(newText, { start: 0, end: 1 });
    const words = spliceWords(before, newWords, after, span);
    after = words.splice(before.length + newWords.length);
    before = words;
  }
  return before;
}

// Move `words` to `span`. If only edited words at the edges have to move, the others do not.
function retimeWords(words, span) {
  const startIndex = words.findIndex(({ isEdited }) => !isEdited);
  if (startIndex < 0) return scaleWords(words, span);
  const endIndex = words.findLastIndex(({ isEdited }) => !isEdited) + 1;
  const [head, tail] = [words.slice(0, startIndex), words.slice(endIndex)];
  const body = words.slice(startIndex, endIndex);
  const { start, end } = getCoveringSpan(body);
  const headFits = head.length ? span.start < start : span.start === start;
  const tailFits = tail.length ? span.end > end : span.end === end;
  if (!headFits || !tailFits) return scaleWords(words, span);
  return [
    ...scaleWords(head, { start: span.start, end: start }),
    ...body,
    ...scaleWords(tail, { start: end, end: span.end }),
  ];
}

// Return a copy of `template` that consists of `words`. Its tokens would be stale, so it has none.
function buildSegment(template, words) {
  const orderedWords = enforceMonotonicTimes(words);
  const span = getCoveringSpan(orderedWords);
  return { ...template, ...span, text: joinWords(words), words: orderedWords, tokens: [] };
}
