// Times and spans. A span is any object with `start` and `end`, in seconds of the recording.

const compareByStart = (first, second) => first.start - second.start;
const getDuration = (span) => span.end - span.start;
const getMidpoint = (span) => (span.start + span.end) / 2;
const containsTime = (span, time) => span.start <= time && time < span.end;
const spansOverlap = (first, second) => first.start < second.end && second.start < first.end;
const roundToMilliseconds = (seconds) => Math.round(seconds * 1000) / 1000;
const clamp = (value, minimum, maximum) => Math.max(minimum, Math.min(value, maximum));

// Return the span that covers a non-empty, ordered list of spans.
const getCoveringSpan = (spans) => ({ start: spans[0].start, end: spans.at(-1).end });

// Return the span of `duration` that starts closest to `start`, shortened to fit in `limits`.
function fitSpan(start, duration, limits) {
  const fittedStart = clamp(start, limits.start, limits.end - duration);
  return { start: fittedStart, end: clamp(fittedStart + duration, fittedStart, limits.end) };
}

// Format as [H:]MM:SS, truncated to whole seconds.
function formatTime(seconds) {
  const formatField = (value) => String(Math.floor(value) % 60).padStart(2, "0");
  const text = `${formatField(seconds / 60)}:${formatField(seconds)}`;
  return seconds < 3600 ? text : `${Math.floor(seconds / 3600)}:${text}`;
}

// Format as [H:]MM:SS.ss.
function formatPreciseTime(seconds) {
  const centiseconds = Math.round(seconds * 100);
  return `${formatTime(centiseconds / 100)}.${String(centiseconds % 100).padStart(2, "0")}`;
}

// Parse [[H:]M:]S[.s] to seconds. Return NaN for any other text.
function parseTime(text) {
  const normalized = text.trim().replace(",", ".");
  if (!/^(\d+:){0,2}\d+(\.\d*)?$/.test(normalized)) return NaN;
  return normalized.split(":").reduce((seconds, field) => seconds * 60 + Number(field), 0);
}
