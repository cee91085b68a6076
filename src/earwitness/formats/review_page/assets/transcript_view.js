// The transcript pane: one row for each segment and each active left-out item.

const SECTION_SECONDS = 120;
const ESTIMATED_ROW_PIXELS = 46;
const LOW_PROBABILITY_THRESHOLD = 0.4;
const AUTOSCROLL_DELAY_MILLISECONDS = 4000; // after the user scrolls or clicks

class TranscriptView {
  #container = getElement("transcript");
  #rows = new WeakMap(); // by segment or item; an edit creates new objects, and so new rows
  #wordElements = new WeakMap(); // by word
  #wordsByElement = new WeakMap();
  #sections = new Map();
  #flaggedElements = [];
  #setCurrentWord = createExclusiveClassSetter("current");
  #setCurrentRow = createExclusiveClassSetter("current");
  #setSelectedRow = createExclusiveClassSetter("selected");
  #lastInteractionTime = -Infinity;
  #actions;
  #draft;

  constructor(actions) {
    this.#actions = actions;
    this.#bindMouseEvents();
    for (const type of ["wheel", "touchmove", "pointerdown"]) {
      const recordInteraction = () => (this.#lastInteractionTime = performance.now());
      this.#container.addEventListener(type, recordInteraction, { passive: true });
    }
  }

  render(draft) {
    this.#draft = draft;
    this.#container.classList.toggle("with-speakers", draft.speakers.length > 0);
    const activeItems = draft.items.filter(isActiveItem);
    const entries = [...draft.segments, ...activeItems.filter(({ kind }) => kind !== Kind.REVIEW)];
    const getSectionIndex = ({ start }) => Math.floor(start / SECTION_SECONDS);
    const groups = Map.groupBy(entries.sort(compareByStart), getSectionIndex);
    const sections = [...groups].map(([index, group]) => this.#renderSection(index, group));
    const placeholder = createElement("p", { className: "placeholder" }, "No speech.");
    updateChildren(this.#container, sections.length ? sections : [placeholder]);
    for (const element of this.#flaggedElements) element.classList.remove("flagged");
    this.#flaggedElements = activeItems
      .filter(({ kind }) => kind === Kind.REVIEW)
      .flatMap((item) => draft.getItemWords(item))
      .map((word) => this.#wordElements.get(word));
    for (const element of this.#flaggedElements) element.classList.add("flagged");
  }

  setTime(time, shouldAutoscroll) {
    const segment = this.#draft.findSegmentAt(time);
    const word = segment?.words.find((word) => containsTime(word, time + 0.01));
    this.#setCurrentWord(this.#wordElements.get(word));
    const hasRowChanged = this.#setCurrentRow(this.#rows.get(segment));
    const isIdle = performance.now() - this.#lastInteractionTime > AUTOSCROLL_DELAY_MILLISECONDS;
    if (hasRowChanged && shouldAutoscroll && isIdle) this.scrollToEntry(segment);
  }

  // Highlight the row of `item` and scroll to it. Without an item, clear the highlight.
  selectItem(item) {
    const entry = item && (this.getRow(item) ? item : this.#draft.getItemSegments(item)[0]);
    this.#setSelectedRow(this.getRow(entry));
    if (item) this.scrollToEntry(entry ?? this.#draft.findSegmentAt(item.start));
  }

  // Return the displayed row of a segment or item, if it has one.
  getRow(entry) {
    const row = this.#rows.get(entry);
    return row?.isConnected ? row : undefined;
  }

  scrollToEntry(entry) {
    const row = this.getRow(entry);
    if (!row) return;
    const { top, bottom } = row.getBoundingClientRect();
    const viewport = this.#container.getBoundingClientRect();
    if (top < viewport.top || bottom > viewport.bottom - 60) {
      row.scrollIntoView({ block: "center" });
    }
  }

  // Insert `element` after the last row that starts at or before `time`.
  insertElement(element, time) {
    const previousEntry = [...this.#draft.segments, ...this.#draft.items]
      .sort(compareByStart)
      .findLast((entry) => entry.start <= time && this.getRow(entry));
    if (previousEntry) this.getRow(previousEntry).after(element);
    else this.#container.prepend(element);
  }

  // The first click of a double click can close the editor and so move the rows. The double click
  // therefore applies to the target of the first click, and the second click is ignored.
  #bindMouseEvents() {
    let firstTarget;
    const isInEditor = (target) => target.closest(".editor");
    this.#container.onmousedown = (event) => {
      if (event.detail === 1) firstTarget = event.target;
      else if (!isInEditor(firstTarget ?? event.target)) event.preventDefault();
    };
    const ignoreRepeatedClick = (event) => {
      if (event.detail > 1 && !isInEditor(event.target)) event.stopPropagation();
    };
    this.#container.addEventListener("click", ignoreRepeatedClick, { capture: true });
    this.#container.onclick = ({ target }) => {
      const word = this.#wordsByElement.get(target);
      if (word && getSelection().isCollapsed) this.#actions.playFrom(word.start);
    };
    this.#container.ondblclick = () => {
      const row = firstTarget?.closest("p")?.parentElement;
      const segment = row && this.#draft.segments.find((each) => this.#rows.get(each) === row);
      if (segment) this.#actions.editSegment(segment, this.#wordsByElement.get(firstTarget));
    };
  }

  #renderSection(sectionIndex, entries) {
    if (!this.#sections.has(sectionIndex)) {
      this.#sections.set(sectionIndex, createElement("section"));
    }
    const section = this.#sections.get(sectionIndex);
    section.style.containIntrinsicHeight = `auto ${ESTIMATED_ROW_PIXELS * entries.length}px`;
    const rows = entries.map((entry, index) => this.#renderRow(entry, entries[index - 1]));
    updateChildren(section, rows);
    return section;
  }

  #renderRow(entry, previousEntry) {
    if (!this.#rows.has(entry)) this.#rows.set(entry, this.#createRow(entry));
    const row = this.#rows.get(entry);
    const speakerLabel = row.firstChild.lastChild;
    const name = this.#draft.speakers[entry.speakerIndex] ?? "";
    if (speakerLabel.textContent !== name) speakerLabel.textContent = name;
    const isContinuation =
      entry.words && previousEntry?.words && previousEntry.speakerIndex === entry.speakerIndex;
    row.classList.toggle("same-speaker", Boolean(isContinuation));
    if (entry.words) {
      // A word can belong to several cached rows, because edits and undo share word objects.
      const elements = row.children[1].children;
      entry.words.forEach((word, index) => this.#wordElements.set(word, elements[index]));
    } else {
      row.querySelector(".reason").textContent = this.#draft.getReason(entry);
    }
    return row;
  }

  #createRow(entry) {
    const speakerLabel = createElement("span", { className: "speaker" });
    speakerLabel.style.color = `var(--${getSpeakerColorName(entry.speakerIndex)})`;
    const timeLabel = createElement("time", {}, formatTime(entry.start), speakerLabel);
    const row = createElement("div", { className: "row" }, timeLabel);
    if (entry.words) this.#populateSegmentRow(row, entry);
    else this.#populateItemRow(row, entry);
    row.lastChild.tabIndex = -1; // otherwise Tab would stop at the button of every row
    return row;
  }

  #populateSegmentRow(row, segment) {
    const isTranslation = this.#draft.metadata.settings.task === "translate";
    const lang = isTranslation ? "en" : segment.language;
    const paragraph = createElement("p", { dir: "auto", lang });
    for (const word of segment.words) {
      const element = createElement("span", { className: "word" }, word.word.trimStart());
      if (word.isEdited) element.classList.add("edited");
      if (word.probability < LOW_PROBABILITY_THRESHOLD) element.classList.add("low-probability");
      paragraph.append(...(/^\s/.test(word.word) ? [" ", element] : [element]));
      this.#wordsByElement.set(element, word);
    }
    const editSegment = () => this.#actions.editSegment(segment);
    row.firstChild.onclick = () => this.#actions.playFrom(segment.start);
    row.append(paragraph, createButton("Edit", editSegment, "Edit (E, or a double click)"));
  }

  #populateItemRow(row, item) {
    row.dataset.kind = item.kind;
    row.onclick = () => this.#actions.selectItem(item);
    const reasonLabel = createElement("span", { className: "reason" });
    const paragraph = createElement("p", { dir: "auto" }, reasonLabel);
    if (item.kind === Kind.TEXT) {
      paragraph.prepend(createElement("s", {}, item.text.trim()));
      row.append(
        paragraph,
        createButton("Put back", () => this.#actions.restoreItem(item)),
      );
    } else {
      row.append(
        paragraph,
        createButton("Type in", () => this.#actions.editItem(item)),
      );
    }
  }
}
