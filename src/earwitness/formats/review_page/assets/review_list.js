// The review list: a card for each item in order of time, with a filter for each kind.

const FILTER_LABELS = {
  [Kind.REVIEW]: "Doubtful",
  [Kind.TEXT]: "Left out",
  [Kind.SOUND]: "Sounds",
};
const MAX_UNFILTERED_SOUND_COUNT = 10; // more sounds than this are hidden initially

class ReviewList {
  #container = getElement("review-list");
  #cards = new Map(); // by item id
  #filterButtons = new Map(); // by kind
  #hiddenKinds = new Set();
  #selectedId;
  #actions;
  #draft;

  constructor(draft, actions) {
    this.#draft = draft;
    this.#actions = actions;
    const soundCount = this.#countItems(Kind.SOUND);
    if (soundCount > MAX_UNFILTERED_SOUND_COUNT && soundCount < draft.items.length) {
      this.#hiddenKinds.add(Kind.SOUND);
    }
    for (const kind of Object.keys(FILTER_LABELS)) {
      const button = createButton("", () => {
        if (!this.#hiddenKinds.delete(kind)) this.#hiddenKinds.add(kind);
        this.render(this.#draft);
      });
      button.dataset.kind = kind;
      this.#filterButtons.set(kind, getElement("filters").appendChild(button));
    }
  }

  get selectedItem() {
    return this.#selectedId === undefined ? undefined : this.#draft.getItem(this.#selectedId);
  }

  get #visibleItems() {
    return this.#draft.items.filter(({ kind }) => !this.#hiddenKinds.has(kind));
  }

  render(draft) {
    this.#draft = draft;
    const items = this.#visibleItems;
    if (!items.includes(this.selectedItem)) this.#selectedId = undefined;
    for (const [kind, button] of this.#filterButtons) {
      const count = this.#countItems(kind);
      Object.assign(button, { textContent: `${FILTER_LABELS[kind]} ${count}`, hidden: !count });
      button.ariaPressed = !this.#hiddenKinds.has(kind);
    }
    const resolvedCount = items.filter(({ resolution }) => resolution).length;
    const progress = { max: items.length || 1, value: resolvedCount, hidden: !items.length };
    Object.assign(getElement("progress"), progress);
    getElement("progress-text").textContent = items.length
      ? `${resolvedCount} of ${items.length} done`
      : "";
    const message = draft.items.length ? "The filters hide all items." : "Nothing to review.";
    const placeholder = createElement("li", { className: "placeholder" }, message);
    const cards = items.map((item) => this.#renderCard(item));
    updateChildren(this.#container, cards.length ? cards : [placeholder]);
  }

  // Select `item` and scroll to its card. Without an item, clear the selection.
  selectItem(item) {
    this.#selectedId = item?.id;
    if (item) this.#hiddenKinds.delete(item.kind);
    this.render(this.#draft);
    if (item) this.#cards.get(item.id).element.scrollIntoView({ block: "nearest" });
  }

  // Return the item after (`direction` 1) or before (-1) the selected one, or else `time`.
  findAdjacentItem(direction, time) {
    const items = this.#visibleItems;
    if (this.selectedItem) return items[items.indexOf(this.selectedItem) + direction];
    return direction > 0
      ? items.find(({ end }) => end >= time)
      : items.findLast(({ start }) => start < time);
  }

  findNextUnresolvedItem() {
    const items = this.#visibleItems.filter(({ resolution }) => !resolution);
    const selectedStart = this.selectedItem?.start;
    return items.find(({ start }) => start >= selectedStart) ?? items[0];
  }

  #countItems(kind) {
    return this.#draft.items.filter((item) => item.kind === kind).length;
  }

  #renderCard(item) {
    const draft = this.#draft;
    if (!this.#cards.has(item.id)) this.#cards.set(item.id, { element: createElement("li") });
    const card = this.#cards.get(item.id);
    const isSelected = item.id === this.#selectedId;
    const text = (item.text ?? joinWords(draft.getItemWords(item))).trim();
    const status = item.resolution && `✓ ${item.resolution}`;
    const reason = [status, draft.getReason(item)].filter(Boolean).join(" · ");
    const speakerName = draft.speakers[item.speakerIndex] ?? "";
    const buttons = isSelected ? this.#createButtons(item) : [];
    const renderKey = JSON.stringify([reason, speakerName, text, buttons.length]);
    if (card.item === item && card.renderKey === renderKey) return card.element;
    Object.assign(card, { item, renderKey });

    const speakerLabel = createElement("span", { className: "speaker" }, speakerName);
    speakerLabel.style.color = `var(--${getSpeakerColorName(item.speakerIndex)})`;
    const { element } = card;
    element.className = item.resolution ? "card resolved" : "card";
    element.dataset.kind = item.kind;
    element.ariaCurrent = isSelected;
    element.onclick = () => this.#actions.selectItem(item);
    element.replaceChildren(
      createElement("span", { className: "reason", title: reason }, reason),
      speakerLabel,
      createElement("time", {}, `${formatTime(item.start)} · ${getDuration(item).toFixed(1)} s`),
      createElement("p", { dir: "auto" }, text),
    );
    if (isSelected) element.append(createElement("div", { className: "actions" }, ...buttons));
    return element;
  }

  #createButtons(item) {
    const actions = this.#actions;
    const hasWords = this.#draft.getItemWords(item).length > 0;
    const buttons = [];
    const addButton = (label, action, title) =>
      buttons.push(createButton(label, () => action(item), title));
    if (!item.resolution) {
      const label = item.kind === Kind.REVIEW ? "Fine as it is" : "Leave out";
      addButton(label, actions.acceptItem, "Enter");
    }
    const isRestorable = item.kind === Kind.TEXT && isActiveItem(item);
    if (isRestorable) addButton("Put back", actions.restoreItem, "R");
    if (isRestorable && hasWords) {
      addButton("Swap in", actions.swapItem, "Replace the words in this span (S)");
    }
    addButton(hasWords || isRestorable ? "Edit" : "Type in", actions.editItem, "E");
    if (isRestorable) addButton("Delete", actions.deleteItemText, "Delete this text (Delete)");
    return buttons;
  }
}
