// What the editor opens for a segment, an item or a playhead position. See `Editor` for the fields
// of a request; `entry` is the segment or item whose row the editor replaces.

const MIN_INSERTION_GAP_SECONDS = 0.8; // shorter gaps are pauses between sentences
const SEGMENT_END_TOLERANCE_SECONDS = 0.3; // reaction time of pausing after a sentence
const DEFAULT_INSERTION_SECONDS = 3; // played by Tab before any text is typed

function createSegmentRequest(draft, segment, selectedWord) {
  const request = {
    entry: segment,
    text: segment.text.trim(),
    span: segment,
    apply: (input) => draft.rewriteSegment(segment, input),
  };
  if (selectedWord) {
    const words = segment.words.slice(0, segment.words.indexOf(selectedWord) + 1);
    const endOffset = joinWords(words).trim().length;
    request.selection = [endOffset - selectedWord.word.trim().length, endOffset];
  }
  return request;
}

// Return a request for new text at `time`, within the span of `item` if one is given.
function createInsertionRequest(draft, time, item) {
  const start = !item || containsTime(item, time) ? time : item.start;
  const defaultSpeakerIndex = draft.speakers.length ? 0 : undefined;
  return {
    text: "",
    span: { start, end: item?.end ?? Math.min(start + DEFAULT_INSERTION_SECONDS, draft.span.end) },
    speakers: draft.speakers,
    speakerIndex:
      item?.speakerIndex ?? draft.findSegmentAt(start)?.speakerIndex ?? defaultSpeakerIndex,
    apply: (input) => draft.insertText({ start, ...input }, "start" in input ? undefined : item),
  };
}

function createItemRequest(draft, item, time) {
  if (item.kind === Kind.TEXT && isActiveItem(item)) {
    const apply = (input) => draft.restoreItem(item, input);
    return { entry: item, text: item.text.trim(), span: item, appliesUnmodified: true, apply };
  }
  const isUntranscribed = item.kind === Kind.SOUND && isActiveItem(item);
  const segment = isUntranscribed ? undefined : draft.getItemSegments(item)[0];
  const request = segment
    ? createSegmentRequest(draft, segment)
    : createInsertionRequest(draft, time, item);
  if (item.kind !== Kind.REVIEW) return request;
  const apply = (input) => request.apply(input).resolveItem(item, Resolution.CORRECTED);
  return { ...request, apply };
}

// Return a request for the sentence or the left-out item at `time`, or for new text in a gap.
function createPlayheadRequest(draft, time) {
  const segment = draft.findSegmentAt(time);
  if (segment && time < segment.end) return createSegmentRequest(draft, segment);
  const item = draft.items.find(
    (item) => item.kind !== Kind.REVIEW && isActiveItem(item) && containsTime(item, time),
  );
  if (item) return createItemRequest(draft, item, time);
  const nextSegment = draft.segments.find(({ start }) => start > time);
  const gap = {
    start: segment?.end ?? draft.span.start,
    end: nextSegment?.start ?? draft.span.end,
  };
  const isNearSegment =
    getDuration(gap) < MIN_INSERTION_GAP_SECONDS ||
    time < gap.start + SEGMENT_END_TOLERANCE_SECONDS;
  const nearSegment = isNearSegment && (segment ?? nextSegment);
  return nearSegment
    ? createSegmentRequest(draft, nearSegment)
    : createInsertionRequest(draft, time);
}
