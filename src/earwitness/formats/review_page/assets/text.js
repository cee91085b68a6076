// Text of words and segments. As in Whisper's output, a word includes its leading space.

const UNSPACED_CHARACTER =
  /[\p{sc=Han}\p{scx=Kana}\p{scx=Hira}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]/u;
const SYLLABIC_CHARACTERS = /[\p{sc=Han}\p{sc=Kana}\p{sc=Hira}\p{sc=Hang}]/gu;
const SECONDS_PER_LETTER = 0.065; // about 160 English words per minute
const LETTERS_PER_SYLLABLE = 3;

const joinWords = (words) => words.map(({ word }) => word).join("");
const splitWords = (text) => text.match(/\s*\S+\s*$|\s*\S+/g) ?? [];

// Return `word` in lower case, without surrounding punctuation and spaces.
const normalizeWord = (word) => word.replace(/^[\s\p{P}]+|[\s\p{P}]+$/gu, "").toLowerCase();

// Collapse whitespace, and add the leading space that a segment has in scripts with spaces.
// Left-out repetitions can start with their separating punctuation, which gets no space.
function normalizeText(text) {
  const line = text.trim().replace(/\s+/g, " ");
  const isUnspaced = line.search(UNSPACED_CHARACTER) === 0 || /^[,;!?]|^\.\s/.test(line);
  return !line || isUnspaced ? line : ` ${line}`;
}

// Return the seconds that it takes to say `text` at a normal rate.
function estimateDuration(text) {
  const syllableCount = text.match(SYLLABIC_CHARACTERS)?.length ?? 0;
  return (text.length + syllableCount * (LETTERS_PER_SYLLABLE - 1)) * SECONDS_PER_LETTER;
}

// Split `text` into parts: `{ keptWord }` for each word shared with `oldWords`, and
// `{ text, replacedWords }` for the new text between them. The longest words are matched first.
function diffWords(oldWords, text) {
  if (!text.trim()) return [];
  const lengthRatio = text.length / joinWords(oldWords).length;
  let bestMatch;
  let oldOffset = 0;
  oldWords.forEach(({ word }, index) => {
    const isUnspaced = /^\S/.test(oldWords[index + 1]?.word ?? word);
    for (let offset = -1; word.trim() && (offset = text.indexOf(word, offset + 1)) >= 0;) {
      const isWholeWord = isUnspaced || !text[offset + word.length]?.trim();
      const score = word.length - Math.abs(offset - oldOffset * lengthRatio) / 4;
      if (isWholeWord && !(bestMatch?.score >= score)) bestMatch = { index, offset, score };
    }
    oldOffset += word.length;
  });
  if (!bestMatch) return [{ text, replacedWords: oldWords }];
  const { index, offset } = bestMatch;
  const keptWord = oldWords[index];
  return [
    ...diffWords(oldWords.slice(0, index), text.slice(0, offset)),
    { keptWord },
    ...diffWords(oldWords.slice(index + 1), text.slice(offset + keptWord.word.length)),
  ];
}
