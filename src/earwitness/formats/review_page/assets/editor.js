// The inline editor for the text and the times of one sentence.

const TIME_STEP_SECONDS = 0.1;
const EDITOR_KEY_HINTS = { Enter: "keep", Esc: "cancel", Tab: "listen" };

class Editor {
  #request;
  #callbacks;
  #textArea;
  #timeInputs = {};
  #speakerSelect;
  #errorLabel = createElement("p", { className: "error", role: "alert" });
  #userTimes = {}; // `start` and `end`, once the user has set them
  #span;
  #listenerController = new AbortController();
  #isModified = false;
  element;

  // request:
  // - text, span: the initial values
  // - selection: optional offsets of the text to select
  // - speakers, speakerIndex: optional choices for a new sentence
  // - appliesUnmodified: whether Enter applies the request even if nothing was modified
  // - apply({ text, start, end, speakerIndex }): return the new draft, or throw a RangeError
  // callbacks: onInput(), onClose(draft or undefined), onListen(span), getPlayheadTime()
  constructor(request, callbacks) {
    this.#request = request;
    this.#callbacks = callbacks;
    this.#textArea = createElement("textarea", {
      value: request.text,
      dir: "auto",
      ariaLabel: "Text",
      placeholder: "Type what is said",
    });
    const controls = [this.#createTimeField("start"), this.#createTimeField("end")];
    if (request.speakers?.length > 1) {
      const options = request.speakers.map((name) => new Option(name));
      this.#speakerSelect = createElement("select", { ariaLabel: "Speaker" }, ...options);
      this.#speakerSelect.selectedIndex = request.speakerIndex;
      controls.push(this.#speakerSelect);
    }
    const hints = Object.entries(EDITOR_KEY_HINTS).map(([key, hint]) =>
      createElement("span", {}, createElement("kbd", {}, key), ` ${hint}`),
    );
    // The controls precede the text area in tab order, because Tab plays the audio there.
    this.element = createElement(
      "div",
      { className: "row editor" },
      createElement("time", {}, formatTime(request.span.start)),
      createElement(
        "div",
        { className: "editor-controls" },
        ...controls,
        createElement("span", { className: "key-hints" }, ...hints),
      ),
      this.#textArea,
      this.#errorLabel,
    );
    this.element.oninput = () => this.#handleInput();
    this.element.onkeydown = (event) => this.#handleKeyDown(event);
    this.#bindOutsideClicks();
    this.#showSpan(request.span);
  }

  // The draft with the input so far, or undefined if nothing was modified. Invalid times are
  // ignored, so that they cannot cause the loss of typed text.
  get pendingDraft() {
    return this.#isModified ? (this.#tryApply().draft ?? this.#apply({})) : undefined;
  }

  focus() {
    const { text, selection = [text.length, text.length] } = this.#request;
    this.#textArea.focus();
    this.#textArea.setSelectionRange(...selection);
    this.element.scrollIntoView({ block: "nearest" });
  }

  commit() {
    this.close(this.pendingDraft);
  }

  // Close the editor, and pass `draft` to `onClose`.
  close(draft) {
    this.#listenerController.abort();
    this.element.remove();
    this.#callbacks.onClose(draft);
  }

  #apply(times) {
    const speakerIndex = this.#speakerSelect?.selectedIndex ?? this.#request.speakerIndex;
    return this.#request.apply({ text: this.#textArea.value, speakerIndex, ...times });
  }

  // Return `{ draft }`, or `{ errorMessage }` if the times are invalid.
  #tryApply() {
    if (Object.values(this.#userTimes).some(Number.isNaN)) {
      return { errorMessage: "Enter a time such as 1:23.45, or seconds such as 83.45." };
    }
    try {
      return { draft: this.#apply(this.#userTimes) };
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      return { errorMessage: error.message };
    }
  }

  #createTimeField(name) {
    const input = createElement("input", { size: 9 });
    const setTime = (seconds) => {
      input.value = formatPreciseTime(Math.max(seconds, 0));
      input.dispatchEvent(new Event("input", { bubbles: true }));
    };
    input.oninput = () => (this.#userTimes[name] = parseTime(input.value));
    input.onkeydown = (event) => {
      const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (!direction) return;
      event.preventDefault();
      setTime((this.#userTimes[name] || this.#span[name]) + direction * TIME_STEP_SECONDS);
    };
    const copyPlayheadTime = () => {
      setTime(this.#callbacks.getPlayheadTime());
      this.#textArea.focus();
    };
    const button = createButton("Now", copyPlayheadTime, `Set the ${name} to the playhead`);
    button.ariaLabel = button.title;
    this.#timeInputs[name] = input;
    const label = createElement("label", {}, name === "start" ? "Start" : "End", input);
    return createElement("span", { className: "time-field" }, label, button);
  }

  #showSpan(span) {
    this.#span = span;
    for (const [name, input] of Object.entries(this.#timeInputs)) {
      if (!(name in this.#userTimes)) input.value = formatPreciseTime(span[name]);
    }
  }

  #handleInput() {
    const text = this.#textArea.value.trim();
    this.#isModified = text !== this.#request.text || Object.keys(this.#userTimes).length > 0;
    const { draft } = this.#tryApply();
    if (draft) {
      this.#errorLabel.textContent = "";
      this.#showSpan(text ? draft.editedSpan : this.#request.span);
    }
    this.#callbacks.onInput();
  }

  #handleKeyDown(event) {
    if (event.isComposing) return;
    if (event.key === "Escape") {
      this.#isModified = false;
      this.#callbacks.onInput();
      this.close();
    } else if (event.key === "Enter" && !event.target.matches("button")) {
      const shouldApply = this.#isModified || this.#request.appliesUnmodified;
      const { draft, errorMessage } = shouldApply ? this.#tryApply() : {};
      if (errorMessage) this.#errorLabel.textContent = errorMessage;
      else this.close(draft);
    } else if (event.key === "Tab" && !event.shiftKey && event.target === this.#textArea) {
      this.#callbacks.onListen(this.#span);
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  // Commit on a click outside the editor. On mouse-down, the rows would move before the click
  // completes. The playback controls stay usable, and leave the focus in the editor.
  #bindOutsideClicks() {
    const options = { capture: true, signal: this.#listenerController.signal };
    let isOutside = false;
    const handleMouseDown = (event) => {
      const isPlaybackControl = event.target.closest(".playback, .timelines, #video-panel");
      if (isPlaybackControl && !event.target.closest("select")) event.preventDefault();
      isOutside = !isPlaybackControl && !this.element.contains(event.target);
    };
    addEventListener("mousedown", handleMouseDown, options);
    addEventListener("click", () => isOutside && this.commit(), options);
  }
}
