// The undo and redo stack of drafts.

class UndoHistory {
  #drafts;
  #index;

  constructor(...drafts) {
    this.#drafts = drafts;
    this.#index = drafts.length - 1;
  }

  get current() {
    return this.#drafts[this.#index];
  }

  get canUndo() {
    return this.#index > 0;
  }

  get canRedo() {
    return this.#index < this.#drafts.length - 1;
  }

  push(draft) {
    if (draft !== this.current) this.#drafts.splice(++this.#index, Infinity, draft);
  }

  undo() {
    if (this.canUndo) this.#index--;
  }

  redo() {
    if (this.canRedo) this.#index++;
  }
}
