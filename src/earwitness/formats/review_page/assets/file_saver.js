// Writing of the transcript JSON to the user's disk.

class FileSaver {
  #fileName;
  #fileHandle;

  constructor(fileName) {
    this.#fileName = fileName;
  }

  get canWriteInPlace() {
    return "showSaveFilePicker" in window;
  }

  // Write `json` to the file that the user selects on the first call, and return the file's name.
  // Rejects if the user cancels or the write fails; the next call then asks again.
  async writeInPlace(json) {
    const types = [{ description: "Transcript", accept: { "application/json": [".json"] } }];
    const handle =
      this.#fileHandle ?? (await showSaveFilePicker({ suggestedName: this.#fileName, types }));
    this.releaseFile();
    await new Blob([json]).stream().pipeTo(await handle.createWritable());
    this.#fileHandle = handle;
    return handle.name;
  }

  // Make the next write ask for a file, so that it cannot overwrite unrelated corrections.
  releaseFile() {
    this.#fileHandle = undefined;
  }

  // Download `json`, and return the requested file name.
  download(json) {
    const href = URL.createObjectURL(new Blob([json], { type: "application/json" }));
    createElement("a", { href, download: this.#fileName }).click();
    return this.#fileName;
  }
}
