// Entry point: creates the components, and binds user input to actions on them.

const PLAYBACK_MARGIN_SECONDS = 0.6; // played before and after an item
const SEEK_STEP_SECONDS = 3;

const media = JSON.parse(getElement("media-json").textContent);
const transcriptJson = getElement("transcript-json").textContent;
const workspace = new Workspace(document.body.dataset.pageId, transcriptJson, renderDraft);
let editor;

// Return a handler that commits any open editor, and then calls `action` with the current version
// of its item. Without an argument, the handler uses the selected item.
function createItemAction(action) {
  return (item = reviewList.selectedItem) => {
    editor?.commit();
    const currentItem = item && workspace.draft.getItem(item.id);
    if (currentItem) action(currentItem, workspace.draft);
  };
}

// Like `createItemAction`, for an edit that applies only to active left-out text.
function createLeftOutTextAction(editDraft) {
  return createItemAction((item, draft) => {
    if (item.kind === Kind.TEXT && isActiveItem(item)) workspace.applyDraft(editDraft(item, draft));
  });
}

const actions = {
  playFrom(time) {
    setSelection(undefined);
    player.play(time);
  },
  editSegment(segment, selectedWord) {
    editor?.commit();
    if (!workspace.draft.segments.includes(segment)) return;
    openEditor((draft) => createSegmentRequest(draft, segment, selectedWord));
  },
  selectItem: createItemAction((item) => {
    setSelection(item);
    playSpan(item);
  }),
  acceptItem: createItemAction((item, draft) => {
    if (!item.resolution) workspace.applyDraft(draft.resolveItem(item, Resolution.CHECKED));
    selectIfFound(reviewList.findNextUnresolvedItem());
  }),
  editItem: createItemAction((item) => {
    openEditor((draft, time) => createItemRequest(draft, item, time));
  }),
  restoreItem: createLeftOutTextAction((item, draft) => draft.restoreItem(item)),
  swapItem: createLeftOutTextAction((item, draft) =>
    draft.restoreItem(item, { replacesWords: true }),
  ),
  deleteItemText: createLeftOutTextAction((item, draft) => draft.deleteItemText(item)),
};

const header = new Header(renameSpeaker);
const transcriptView = new TranscriptView(actions);
const reviewList = new ReviewList(workspace.draft, actions);
const timeline = new Timeline(workspace.draft.span, media.copy, seekTo);
const player = new Player(media, workspace.draft.metadata, renderTime);

function renderDraft() {
  editor?.close(); // only open here if another tab replaced the draft
  for (const component of [header, transcriptView, reviewList, timeline]) {
    component.render(workspace.draft);
  }
  transcriptView.selectItem(reviewList.selectedItem);
  getElement("undo").disabled = !workspace.canUndo;
  getElement("redo").disabled = !workspace.canRedo;
  getElement("discard").disabled = !workspace.isModified;
  getElement("save").classList.toggle("unsaved", !workspace.isSaved);
  renderTime();
}

function renderTime() {
  const { time, isPlaying } = player;
  transcriptView.setTime(time, isPlaying && !editor && !reviewList.selectedItem);
  timeline.setTime(time);
  getElement("current-time").textContent = formatTime(time);
  getElement("play").classList.toggle("playing", isPlaying);
  getElement("play").ariaLabel = isPlaying ? "Pause" : "Play";
}

// Open the editor with the result of `createRequest(draft, playheadTime)`.
function openEditor(createRequest) {
  editor?.commit();
  player.pause();
  const request = createRequest(workspace.draft, player.time);
  const row = transcriptView.getRow(request.entry);
  editor = new Editor(request, {
    getPlayheadTime: () => player.time,
    onListen: (span) => (player.isPlaying ? player.pause() : playSpan(span)),
    onInput: () => workspace.storeDraft(editor.pendingDraft),
    onClose(draft) {
      editor = undefined;
      if (row) row.hidden = false;
      if (draft) workspace.applyDraft(draft);
    },
  });
  if (row) {
    row.after(editor.element);
    row.hidden = true;
  } else {
    transcriptView.insertElement(editor.element, request.span.start);
  }
  editor.focus();
}

function renameSpeaker(speakerIndex, name) {
  editor?.commit();
  if (workspace.draft.speakers.includes(name)) {
    workspace.showMessage(`Another speaker is already named ${name}.`);
  } else {
    workspace.applyDraft(workspace.draft.renameSpeaker(speakerIndex, name));
  }
}

// Return the draft including any text that is typed but not yet confirmed.
function getPendingDraft() {
  const { draft } = workspace;
  const rename = header.pendingRename;
  if (rename && !draft.speakers.includes(rename[1])) return draft.renameSpeaker(...rename);
  return editor?.pendingDraft ?? draft;
}

// Return a handler that confirms any typed text and then calls `action`.
function createWorkspaceAction(action) {
  return (...parameters) => {
    editor?.commit();
    if (header.pendingRename) document.activeElement.blur();
    action(...parameters);
  };
}

function setSelection(item) {
  reviewList.selectItem(item);
  transcriptView.selectItem(item);
}

function selectIfFound(item) {
  if (item) actions.selectItem(item);
}

function playSpan({ start, end }) {
  player.play(start - PLAYBACK_MARGIN_SECONDS, end + PLAYBACK_MARGIN_SECONDS);
}

function seekTo(time) {
  const { draft } = workspace;
  setSelection(undefined);
  player.seek(Math.min(time, draft.span.end));
  if (!editor) transcriptView.scrollToEntry(draft.findSegmentAt(time) ?? draft.segments[0]);
}

function togglePlayback() {
  const isPastSelection = player.time > reviewList.selectedItem?.end;
  if (!player.isPlaying && isPastSelection) actions.playFrom(undefined);
  else player.togglePlayback();
}

function replayCurrent() {
  if (reviewList.selectedItem) actions.selectItem();
  else player.play(workspace.draft.findSegmentAt(player.time)?.start);
}

const selectNext = () => selectIfFound(reviewList.findAdjacentItem(1, player.time));
const selectPrevious = () => selectIfFound(reviewList.findAdjacentItem(-1, player.time));
const undo = createWorkspaceAction(() => workspace.undo());
const redo = createWorkspaceAction(() => workspace.redo());
const saveFile = createWorkspaceAction(() => workspace.saveFile());
const openFile = createWorkspaceAction((file) => {
  if (/\.json$/i.test(file.name)) workspace.openFile(file);
  else player.offerFile(file);
});

bindShortcuts({
  " ": togglePlayback,
  ArrowDown: selectNext,
  ArrowUp: selectPrevious,
  j: selectNext,
  k: selectPrevious,
  ArrowLeft: () => seekTo(player.time - SEEK_STEP_SECONDS),
  ArrowRight: () => seekTo(player.time + SEEK_STEP_SECONDS),
  Enter: () =>
    reviewList.selectedItem
      ? actions.acceptItem()
      : selectIfFound(reviewList.findNextUnresolvedItem()),
  a: replayCurrent,
  e: () => (reviewList.selectedItem ? actions.editItem() : openEditor(createPlayheadRequest)),
  n: () => openEditor(createInsertionRequest),
  r: actions.restoreItem,
  s: actions.swapItem,
  Delete: actions.deleteItemText,
  "Control+z": undo,
  "Control+Shift+z": redo,
  "Control+y": redo,
  "Control+s": saveFile,
});

for (const [id, handler] of Object.entries({
  undo,
  redo,
  discard: createWorkspaceAction(() => workspace.discardEdits()),
  open: () => getElement("file-input").click(),
  save: saveFile,
  play: togglePlayback,
})) {
  bindClick(getElement(id), handler);
}
for (const type of ["input", "focusout"]) {
  getElement("speakers").addEventListener(type, () => workspace.storeDraft(getPendingDraft()));
}
getElement("playback-rate").onchange = ({ target }) => {
  player.playbackRate = Number(target.value);
  target.blur();
};
getElement("file-input").onchange = ({ target }) => {
  if (target.files.length) openFile(target.files[0]);
  target.value = ""; // so that selecting the same file again fires another event
};
addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});
addEventListener("drop", (event) => {
  if (event.dataTransfer.files.length) event.preventDefault();
  for (const file of event.dataTransfer.files) openFile(file);
});
// A parent page can provide the recording.
addEventListener("message", ({ source, data }) => {
  if (source === parent && data?.recording instanceof Blob) player.openFile(data.recording);
});
addEventListener("beforeunload", (event) => {
  if (!workspace.isSaved || getPendingDraft() !== workspace.draft) event.preventDefault();
});

getElement("audio-badge").hidden = !getElement("audio-preview").hasChildNodes();
renderDraft();
player.seek(workspace.draft.span.start);
workspace.restoreStoredDraft();
