// Conversion between a draft and the transcript JSON of schema 1. Unknown keys are preserved.

const SCHEMA_VERSION = 1;

// Throws an Error unless `transcript` has the fields that the page reads.
function validateTranscript(transcript) {
  if (transcript?.schema !== SCHEMA_VERSION) {
    throw new Error(`expected schema ${SCHEMA_VERSION}, got ${transcript?.schema}`);
  }
  const validateRows = (name, rows, stringKeys) => {
    const isValid = (row) =>
      [row?.start, row?.end].every(Number.isFinite) &&
      0 <= row.start &&
      row.start <= row.end &&
      stringKeys.every((key) => typeof row[key] === "string");
    if (!Array.isArray(rows) || !rows.every(isValid)) {
      throw new Error(`each entry of ${name} needs start <= end, ${stringKeys.join(" and ")}`);
    }
  };
  validateRows("segments", transcript.segments, ["text", "language"]);
  for (const { words = [] } of transcript.segments) validateRows("words", words, ["word"]);
  validateRows("left_out", transcript.left_out, ["text", "reason"]);
  validateRows("review", transcript.review, ["reason"]);
  if (!Number.isFinite(transcript.duration) || !transcript.settings) {
    throw new Error("duration or settings is missing");
  }
}

// Throws an Error if `json` is not a transcript.
function parseDraft(json) {
  const transcript = JSON.parse(json);
  validateTranscript(transcript);
  const { text, segments, left_out: leftOut, review, ...metadata } = transcript;
  const usedNames = [...segments, ...leftOut, ...review].flatMap(({ speaker }) => speaker ?? []);
  const speakers = [...new Set([...(metadata.settings.speakers ?? []), ...usedNames.sort()])];
  const findSpeakerIndex = (name) => (speakers.includes(name) ? speakers.indexOf(name) : undefined);
  const parseSegment = ({ id, speaker, words = [], ...fields }) => {
    const segment = { ...fields, words, speakerIndex: findSpeakerIndex(speaker) };
    if (segment.text === joinWords(words)) return segment;
    // `text` was edited in the JSON. As in every output format, it takes precedence over `words`.
    return buildSegment(
      segment,
      words.length ? alignWords(words, segment.text, segment) : createWords(segment.text, segment),
    );
  };
  const parseItem = ({ speaker, checked, ...fields }, id) => ({
    ...fields,
    id,
    kind: id < review.length ? Kind.REVIEW : fields.text.trim() ? Kind.TEXT : Kind.SOUND,
    speakerIndex: findSpeakerIndex(speaker),
    echoSpeakerIndex: findSpeakerIndex(/^echo of (.*)/s.exec(fields.reason)?.[1]),
    resolution: checked ? Resolution.CHECKED : undefined,
  });
  const spokenSegments = segments.filter((segment) => segment.text.trim());
  return new Draft({
    metadata,
    speakers,
    segments: spokenSegments.map(parseSegment).sort(compareByStart),
    items: [...review, ...leftOut].map(parseItem).sort(compareByStart),
    deletedWords: [],
  });
}

// Return the language with the longest total duration, or null if there are no segments.
function findMainLanguage(segments) {
  const totals = [...Map.groupBy(segments, ({ language }) => language)].map(([code, group]) => ({
    code,
    seconds: group.reduce((sum, segment) => sum + getDuration(segment), 0),
  }));
  return totals.sort((first, second) => second.seconds - first.seconds)[0]?.code ?? null;
}

// Return the transcript JSON of `draft`, without any text that the user deleted.
function serializeDraft(draft) {
  const { metadata, speakers, segments, items } = draft;
  const serializeSegment = ({ speakerIndex, words, ...fields }, id) => ({
    id,
    ...fields,
    speaker: speakers[speakerIndex],
    words: words.map(({ isEdited, ...word }) => word),
  });
  const serializeItem = (item) => {
    const { id, kind, resolution, speakerIndex, echoSpeakerIndex, removedSegment, ...fields } =
      item;
    return {
      ...fields,
      text: kind === Kind.REVIEW ? undefined : redactItemText(draft, item),
      reason: draft.getReason(item),
      speaker: speakers[speakerIndex],
      checked: resolution && true,
    };
  };
  const settings = redactSettings(draft);
  if (speakers.length) settings.speakers = speakers;
  const transcript = {
    ...metadata,
    text: segments.map(({ text }) => text).join(""),
    language: findMainLanguage(segments),
    segments: segments.map(serializeSegment),
    left_out: items
      .filter((item) => item.kind !== Kind.REVIEW && isActiveItem(item))
      .map(serializeItem),
    review: items.filter((item) => item.kind === Kind.REVIEW).map(serializeItem),
    settings,
  };
  return `${JSON.stringify(transcript)}\n`;
}
