// The header: a summary of the transcript, and an input for each speaker's name.

class Header {
  #speakerContainer = getElement("speakers");
  #onRename;
  #draft;

  // `onRename(speakerIndex, name)` is called when the user confirms a name.
  constructor(onRename) {
    this.#onRename = onRename;
  }

  // `[speakerIndex, name]` for a name that is typed but not yet confirmed, or else undefined.
  get pendingRename() {
    const input = document.activeElement;
    const index = [...this.#speakerContainer.children].indexOf(input);
    return index < 0 ? undefined : this.#getRename(input, index);
  }

  render(draft) {
    this.#draft = draft;
    const { metadata, segments, speakers } = draft;
    const wordCount = segments.reduce((sum, { words }) => sum + words.length, 0);
    const details = [
      formatTime(metadata.duration),
      `${wordCount.toLocaleString("en")} words`,
      [...new Set(segments.map(({ language }) => language))].join(", "),
      metadata.settings.model,
      metadata.notes,
    ];
    const summary = getElement("summary");
    summary.textContent = summary.title = details.flat().filter(Boolean).join(" · ");
    const inputs = speakers.map((name, index) => {
      const input = this.#speakerContainer.children[index] ?? this.#createSpeakerInput(index);
      if (input.value !== name) input.value = name;
      return input;
    });
    updateChildren(this.#speakerContainer, inputs);
  }

  #getRename(input, speakerIndex) {
    const name = input.value.trim();
    return name && name !== this.#draft.speakers[speakerIndex] ? [speakerIndex, name] : undefined;
  }

  #createSpeakerInput(speakerIndex) {
    const input = createElement("input", { title: "Rename this speaker", size: 10 });
    input.style.color = `var(--${getSpeakerColorName(speakerIndex)})`;
    const resetValue = () => (input.value = this.#draft.speakers[speakerIndex]);
    input.onfocus = () => input.select();
    input.onchange = () => {
      const rename = this.#getRename(input, speakerIndex);
      if (rename) this.#onRename(...rename);
      resetValue();
    };
    input.onkeydown = ({ key, isComposing }) => {
      if (isComposing) return;
      if (key === "Escape") resetValue();
      if (key === "Escape" || key === "Enter") input.blur();
    };
    return input;
  }
}
