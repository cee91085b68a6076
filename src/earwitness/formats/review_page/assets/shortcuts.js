// Dispatch of keyboard shortcuts.

// Return a name such as "j", "ArrowUp" or "Control+Shift+z". The Command key counts as Control.
function getShortcutName(event) {
  // On a layout without Latin letters, use the letter at the same position of a US keyboard.
  const letter = /^[a-z]$/i.test(event.key) ? event.key : /^Key(.)$/.exec(event.code)?.[1];
  const parts = [
    (event.ctrlKey || event.metaKey) && "Control",
    event.altKey && "Alt",
    event.shiftKey && "Shift",
    letter?.toLowerCase() ?? event.key,
  ];
  return parts.filter(Boolean).join("+");
}

// `handlers` maps shortcut names to functions. Form controls keep the keys that they use.
function bindShortcuts(handlers) {
  addEventListener("keydown", (event) => {
    const name = getShortcutName(event);
    const isTextInput = event.target.matches("input, textarea, select") && name !== "Control+s";
    const isButtonPress = event.target.matches("button") && [" ", "Enter"].includes(name);
    if (!handlers[name] || isTextInput || isButtonPress) return;
    event.preventDefault();
    handlers[name]();
  });
}
