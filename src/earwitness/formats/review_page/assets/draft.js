// The transcript under review, as an immutable value: each edit returns a new draft.

// An item is an entry of `review` or `left_out`. The kinds are also CSS color names.
const Kind = { REVIEW: "review", TEXT: "left-out-text", SOUND: "left-out-sound" };
// How an item was resolved. The values are shown on its card.
const Resolution = {
  CHECKED: "checked",
  CORRECTED: "corrected",
  RESTORED: "put back",
  TRANSCRIBED: "typed in",
};
const MIN_SOUND_REMAINDER_SECONDS = 0.3;

// Return whether `item` still applies: a review item until it is resolved, and a left-out item
// until its span has words.
function isActiveItem({ kind, resolution }) {
  return !resolution || (resolution === Resolution.CHECKED && kind !== Kind.REVIEW);
}

const containsWord = (span, word) => containsTime(span, getMidpoint(word));

class Draft {
  // - metadata: the top-level JSON keys that edits do not change
  // - speakers: names; segments and items refer to them by `speakerIndex`
  // - segments, items: ordered by start; an item keeps its `id` across edits
  // - deletedWords: every word that an edit removed, for redaction on export
  // - editedSpan: the span of the words that the latest edit wrote
  constructor(fields) {
    Object.assign(this, fields);
  }

  // The transcribed range of the recording.
  get span() {
    const { duration, settings } = this.metadata;
    const spans = [...this.segments, ...this.items];
    const end = spans.reduce((maximum, { end }) => Math.max(maximum, end), duration);
    return { start: settings.start ?? 0, end: end || 1 };
  }

  getItem(id) {
    return this.items.find((item) => item.id === id);
  }

  getReason({ reason, echoSpeakerIndex }) {
    return echoSpeakerIndex === undefined ? reason : `echo of ${this.speakers[echoSpeakerIndex]}`;
  }

  // Return the segments with words in the span of `item`, on its channel if it has one.
  getItemSegments(item) {
    return this.segments.filter(
      (segment) =>
        spansOverlap(segment, item) &&
        [undefined, segment.speakerIndex].includes(item.speakerIndex) &&
        segment.words.some((word) => containsWord(item, word)),
    );
  }

  getItemWords(item) {
    const words = this.getItemSegments(item).flatMap(({ words }) => words);
    return words.filter((word) => containsWord(item, word));
  }

  // Return the segment that contains `time`, or else the last one that starts before it.
  findSegmentAt(time) {
    const hasStarted = ({ start }) => start <= time + 0.01;
    return (
      this.segments.findLast((segment) => hasStarted(segment) && time < segment.end) ??
      this.segments.findLast(hasStarted)
    );
  }

  renameSpeaker(speakerIndex, name) {
    return this.#copy({ speakers: this.speakers.with(speakerIndex, name) });
  }

  resolveItem(item, resolution) {
    return this.#updateItem(item, { resolution });
  }

  // Replace the text of `segment`, and move it to `start` and `end` where those are given.
  // Throws a RangeError if these times are invalid.
  rewriteSegment(segment, { text, start, end }) {
    const others = this.#getChannel(segment.speakerIndex).filter((other) => other !== segment);
    const previousEnd = others.findLast((other) => other.start < segment.start)?.end;
    const nextStart = others.find((other) => other.start >= segment.start)?.start;
    let words = alignWords(segment.words, normalizeText(text), {
      start: Math.min(previousEnd ?? this.span.start, segment.start),
      end: Math.max(nextStart ?? this.span.end, segment.end),
    });
    if (!words.length) return this.#removeWords([segment], segment.words, "removed in review");
    if (start !== undefined || end !== undefined) {
      const oldSpan = getCoveringSpan(words);
      const isTyped = words.every(({ isEdited }) => isEdited);
      const span = { start: start ?? oldSpan.start };
      span.end = end ?? (isTyped ? span.start + getDuration(oldSpan) : oldSpan.end);
      this.#validateSpan(span, words.length, others);
      words = retimeWords(words, span);
    }
    const newSegment = buildSegment(segment, words);
    return this.#replaceSegment(segment, newSegment)
      .#recordDeletion(segment.words, words)
      .#copy({ editedSpan: getCoveringSpan([newSegment]) });
  }

  // Add `text` at `start`, at a normal speaking rate unless `end` is given. It starts earlier if
  // it would otherwise end after `preferredSpan`. Throws a RangeError if the times are invalid.
  insertText({ text, start, end, speakerIndex }, preferredSpan = this.span) {
    const normalizedText = normalizeText(text);
    if (!normalizedText) return this;
    const duration = end === undefined ? estimateDuration(normalizedText) : end - start;
    if (end !== undefined) this.#validateSpan({ start, end }, splitWords(normalizedText).length);
    const span = {
      start: end === undefined ? fitSpan(start, duration, preferredSpan).start : start,
    };
    span.end = span.start + duration;
    return this.#insertWords(createWords(normalizedText, span), speakerIndex, start);
  }

  // Move the text of a left-out item into the transcript, after any words in its span or, with
  // `replacesWords`, instead of them. `text`, `start` and `end` override those of the item.
  restoreItem(item, { text = item.text, start, end, replacesWords = false } = {}) {
    const normalizedText = normalizeText(text);
    if (!normalizedText) return this.deleteItemText(item);
    const oldWords = item.removedSegment?.words;
    let words = oldWords
      ? alignWords(oldWords, text === item.text ? text : normalizedText, item)
      : createWords(normalizedText, { ...item, end: Math.max(item.end, item.start + 0.1) });
    if (start !== undefined || end !== undefined) {
      const span = { start: start ?? item.start };
      span.end = end ?? span.start + getDuration(item);
      this.#validateSpan(span, words.length);
      words = scaleWords(words, span);
    }
    const [segments, replacedWords] = [this.getItemSegments(item), this.getItemWords(item)];
    let draft = this.resolveItem(item, Resolution.RESTORED);
    if (replacesWords && replacedWords.length) {
      draft = draft.#removeWords(segments, replacedWords, "replaced in review");
    }
    return draft
      .#insertWords(words, item.speakerIndex, words.at(-1).end, {
        template: item.removedSegment,
        preferredSegments: segments,
      })
      .#recordDeletion(createWords(item.text, item), words);
  }

  // Delete the text of a left-out item. Its span stays listed.
  deleteItemText(item) {
    const changes = { kind: Kind.SOUND, text: "", removedSegment: undefined };
    return this.#updateItem(item, { ...changes, resolution: Resolution.CHECKED }).#recordDeletion(
      createWords(item.text, item),
    );
  }

  #copy(changes) {
    return new Draft({ ...this, ...changes });
  }

  #getChannel(speakerIndex) {
    return this.segments.filter((segment) => segment.speakerIndex === speakerIndex);
  }

  #updateItem({ id }, changes) {
    const items = this.items.map((item) => (item.id === id ? { ...item, ...changes } : item));
    return this.#copy({ items });
  }

  #addItem(item) {
    const id = this.items.length; // unique, because items are never removed
    return this.#copy({ items: [...this.items, { ...item, id }].sort(compareByStart) });
  }

  #validateSpan(span, wordCount, otherSegments = []) {
    const formatSpan = ({ start, end }) =>
      `${formatPreciseTime(start)} to ${formatPreciseTime(end)}`;
    if (getDuration(span) < wordCount * MIN_WORD_SECONDS) {
      throw new RangeError(`The end must be after the start: got ${formatSpan(span)}.`);
    }
    if (span.start < this.span.start || span.end > this.span.end) {
      throw new RangeError(`The times must be within ${formatSpan(this.span)}.`);
    }
    const overlapped = otherSegments.find((segment) => spansOverlap(segment, span));
    if (overlapped) {
      throw new RangeError(`The times overlap the sentence from ${formatSpan(overlapped)}.`);
    }
  }

  #recordDeletion(oldWords, newWords = []) {
    const keptTexts = new Set(newWords.map(({ word }) => normalizeWord(word)));
    const deleted = oldWords.filter(({ word }) => !keptTexts.has(normalizeWord(word)));
    return this.#copy({ deletedWords: [...this.deletedWords, ...deleted] });
  }

  // Remove `words` from `segments`, and add a left-out item from which they can be restored.
  #removeWords(segments, words, reason) {
    let draft = this.#recordDeletion(words);
    for (const segment of segments) {
      const remaining = segment.words.filter((word) => !words.includes(word));
      const newSegment = remaining.length ? buildSegment(segment, remaining) : undefined;
      draft = draft.#replaceSegment(segment, newSegment);
    }
    const removedSegment = buildSegment(segments[0], words);
    const { start, end, text, speakerIndex } = removedSegment;
    const status = { kind: Kind.TEXT, resolution: Resolution.CHECKED, removedSegment };
    return draft.#addItem({ start, end, text, reason, speakerIndex, ...status });
  }

  // Insert `words` after the words of the channel that precede `time`. They join an adjacent
  // segment if they fall inside it, if it remains of `preferredSegments`, or if there is no gap.
  // Otherwise they form a new segment, with the other fields of `template`.
  #insertWords(words, speakerIndex, time, { template, preferredSegments = [] } = {}) {
    const isBefore = (word) => getMidpoint(word) < time;
    const isAfter = (word) => !isBefore(word);
    const channel = this.#getChannel(speakerIndex);
    const previous = channel.findLast(({ words }) => words.some(isBefore));
    const next = channel.find(({ words }) => words.some(isAfter));
    const gap = {
      start: previous?.words.findLast(isBefore).end ?? this.span.start,
      end: next?.words.find(isAfter).start ?? this.span.end,
    };
    const span = fitSpan(words[0].start, getDuration(getCoveringSpan(words)), gap);
    const isPreferred = (segment) =>
      segment && preferredSegments.some((preferred) => spansOverlap(preferred, segment));
    const hasGap = previous !== next && getDuration(gap) >= words.length * 2 * MIN_WORD_SECONDS;
    const target = [previous, next].find(isPreferred) ?? (hasGap ? undefined : (previous ?? next));
    const oldWords = target?.words ?? [];
    const newSegment = buildSegment(
      target ?? template ?? this.#createSegmentTemplate(span.start, speakerIndex),
      spliceWords(oldWords.filter(isBefore), words, oldWords.filter(isAfter), span),
    );
    return this.#replaceSegment(target, newSegment).#copy({ editedSpan: span });
  }

  #createSegmentTemplate(time, speakerIndex) {
    const nearest = this.findSegmentAt(time) ?? this.segments[0];
    const language =
      nearest?.language ?? `${this.metadata.settings.language ?? "en"}`.split(/\W/)[0];
    const scores = { temperature: 0, avg_logprob: 0, compression_ratio: 0, no_speech_prob: 0 };
    return { language, seek: Math.floor(time * 100), ...scores, speakerIndex };
  }

  // Replace `oldSegment` by `newSegment`, either of which may be absent. Left-out sounds are
  // listed again where typed words were removed, and split where typed words were added.
  #replaceSegment(oldSegment, newSegment) {
    const segments = this.segments.filter((segment) => segment !== oldSegment);
    if (newSegment) segments.push(newSegment);
    let draft = this.#copy({ segments: segments.sort(compareByStart) });
    const getSounds = (span, speakerIndex) =>
      draft.items.filter(
        (item) =>
          item.kind === Kind.SOUND &&
          [undefined, speakerIndex].includes(item.speakerIndex) &&
          spansOverlap(item, span),
      );
    for (const item of oldSegment ? getSounds(oldSegment, oldSegment.speakerIndex) : []) {
      if (item.resolution === Resolution.TRANSCRIBED) draft = draft.resolveItem(item, undefined);
    }
    const typedWords = (newSegment?.words ?? []).filter(({ isEdited }) => isEdited);
    if (!typedWords.length) return draft;
    const typedSpan = getCoveringSpan(typedWords);
    for (const item of getSounds(typedSpan, newSegment.speakerIndex).filter(isActiveItem)) {
      draft = draft.#splitSound(item, typedSpan);
    }
    return draft;
  }

  // Resolve the part of a left-out sound inside `span`, and list the remainders as new items.
  #splitSound(item, span) {
    const hasHead = span.start - item.start >= MIN_SOUND_REMAINDER_SECONDS;
    const hasTail = item.end - span.end >= MIN_SOUND_REMAINDER_SECONDS;
    let draft = this.#updateItem(item, {
      start: hasHead ? span.start : item.start,
      end: hasTail ? span.end : item.end,
      resolution: Resolution.TRANSCRIBED,
    });
    if (hasHead) draft = draft.#addItem({ ...item, end: span.start });
    if (hasTail) draft = draft.#addItem({ ...item, start: span.end });
    return draft;
  }
}
