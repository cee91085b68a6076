// A dismissible message bar with an optional action button.

class Notice {
  #element;

  constructor(element) {
    this.#element = element;
  }

  // `action` is `{ label, handler }`.
  show(message, action) {
    const closeButton = createButton("×", () => this.hide());
    closeButton.ariaLabel = "Dismiss";
    this.#element.replaceChildren(
      createElement("span", {}, message),
      ...(action ? [createButton(action.label, action.handler)] : []),
      closeButton,
    );
    this.#element.hidden = false;
  }

  hide() {
    this.#element.hidden = true;
  }
}
