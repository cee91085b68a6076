// The life cycle of the draft: undo history, browser storage, and opening and saving JSON files.

class Workspace {
  #notice = new Notice(getElement("file-notice"));
  #fileSaver = new FileSaver(`${document.title}.json`);
  #originalDraft;
  #savedDraft;
  #history;
  #store;
  #onChange;

  // `onChange` is called after the current draft or its saved state has changed.
  constructor(pageId, transcriptJson, onChange) {
    this.#originalDraft = this.#savedDraft = parseDraft(transcriptJson);
    this.#history = new UndoHistory(this.#originalDraft);
    this.#store = new DraftStore(pageId, transcriptJson, this.#originalDraft);
    this.#store.addChangeListener(() => this.restoreStoredDraft());
    this.#onChange = onChange;
  }

  get draft() {
    return this.#history.current;
  }

  get canUndo() {
    return this.#history.canUndo;
  }

  get canRedo() {
    return this.#history.canRedo;
  }

  get isModified() {
    return this.draft !== this.#originalDraft;
  }

  get isSaved() {
    return this.draft === this.#savedDraft;
  }

  applyDraft(draft) {
    this.#history.push(draft);
    this.#notice.hide();
    this.#publishChange();
  }

  undo() {
    this.#history.undo();
    this.#publishChange();
  }

  redo() {
    this.#history.redo();
    this.#publishChange();
  }

  discardEdits() {
    this.#fileSaver.releaseFile();
    this.#savedDraft = this.#originalDraft;
    this.applyDraft(this.#originalDraft);
    this.showMessage("The edits were removed from this browser. Undo restores them.");
  }

  showMessage(message) {
    this.#notice.show(message);
  }

  // Write `draft` to browser storage. It differs from the current draft while the user types.
  async storeDraft(draft = this.draft) {
    try {
      await this.#store.write(draft, draft === this.#savedDraft);
    } catch (error) {
      this.showMessage(`This browser cannot store edits (${error.name}). Save before closing.`);
    }
  }

  async restoreStoredDraft() {
    // If storage is unavailable, `storeDraft` reports that at the first edit.
    const stored = await this.#store.read().catch(() => undefined);
    if (!stored) return;
    this.#history = new UndoHistory(this.#originalDraft, stored.draft);
    if (stored.isSaved) this.#savedDraft = stored.draft;
    this.#onChange();
    this.showMessage("Your edits were restored from this browser.");
  }

  async openFile(file) {
    let draft;
    try {
      draft = parseDraft(await file.text());
    } catch (error) {
      return this.showMessage(`${file.name} is not a transcript: ${error.message}.`);
    }
    const [actual, expected] = [draft, this.#originalDraft].map(({ metadata }) =>
      [metadata.settings.start ?? 0, metadata.duration].map(formatPreciseTime).join(" to "),
    );
    if (actual !== expected) {
      return this.showMessage(
        `${file.name} is of another recording: it covers ${actual}, and this page ${expected}. ` +
          "`earwitness render -f html` writes a page for it.",
      );
    }
    const replaceDraft = () => {
      this.#fileSaver.releaseFile();
      this.#savedDraft = draft;
      this.applyDraft(draft);
      this.showMessage(`Opened ${file.name}.`);
    };
    if (this.isSaved) return replaceDraft();
    this.#notice.show(`Opening ${file.name} replaces your unsaved edits.`, {
      label: "Open it anyway",
      handler: replaceDraft,
    });
  }

  async saveFile() {
    if (!this.#fileSaver.canWriteInPlace) return this.#downloadFile();
    const { draft } = this;
    try {
      this.#markSaved(draft, `Saved ${await this.#fileSaver.writeInPlace(serializeDraft(draft))}.`);
    } catch (error) {
      if (error.name === "SecurityError") return this.#downloadFile(); // in a cross-origin frame
      const message = error.name === "AbortError" ? "Not saved." : `Not saved: ${error.message}`;
      this.#notice.show(message, {
        label: "Download instead",
        handler: () => this.#downloadFile(),
      });
    }
  }

  #downloadFile() {
    const fileName = this.#fileSaver.download(serializeDraft(this.draft));
    const hint = "If that name was taken, the browser added a number: use the newest file.";
    this.#markSaved(this.draft, `Downloaded ${fileName}. ${hint}`);
  }

  #markSaved(draft, message) {
    this.#savedDraft = draft;
    this.showMessage(message);
    this.#publishChange();
  }

  #publishChange() {
    this.#onChange();
    this.storeDraft();
  }
}
