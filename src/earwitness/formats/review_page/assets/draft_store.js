// Persistence of the current draft in browser storage, as a delta from the page's own transcript.
//
// A top-level page uses localStorage. Browsers share that among local files and keep it after the
// page is deleted, so the delta is encrypted with a key derived from the page's transcript.
// A framed page, such as the server's, uses sessionStorage, which ends with the tab.

const STORAGE_KEY_PREFIX = "earwitness.draft.";
const SAVED_DRAFT_RETENTION_MILLISECONDS = 7 * 24 * 3600 * 1000;

class DraftStore {
  #isFramed = window.parent !== window;
  #storageKey;
  #secret;
  #encryptionKey;
  #originalDraft;
  #originalIndexByJson;
  #encodedRows = new WeakMap();
  #writeCount = 0;

  // `secret` is the text from which the encryption key is derived.
  constructor(pageId, secret, originalDraft) {
    this.#storageKey = STORAGE_KEY_PREFIX + pageId;
    this.#secret = secret;
    this.#originalDraft = originalDraft;
  }

  // Throws if the browser denies access, as it does in a sandboxed frame.
  get #storage() {
    return this.#isFramed ? sessionStorage : localStorage;
  }

  // Return `{ draft, isSaved }`, or undefined if nothing is stored.
  async read() {
    this.#removeExpiredEntries();
    const entry = JSON.parse(this.#storage.getItem(this.#storageKey));
    if (!entry) return undefined;
    const fields = JSON.parse(this.#isFramed ? entry.data : await this.#decrypt(entry.data));
    for (const name of ["segments", "items"]) {
      const originalRows = this.#originalDraft[name];
      fields[name] = fields[name].map((row) => (Number.isInteger(row) ? originalRows[row] : row));
    }
    return { draft: new Draft(fields), isSaved: Boolean(entry.expiresAt) };
  }

  // Store `draft`. Only a draft that was saved to a file expires.
  async write(draft, isSaved) {
    const writeNumber = ++this.#writeCount;
    if (draft === this.#originalDraft) return this.#storage.removeItem(this.#storageKey);
    const [segments, items] = [draft.segments, draft.items].map((rows) =>
      rows.map((row) => this.#encodeRow(row)),
    );
    const json = JSON.stringify({ ...draft, segments, items });
    const data = this.#isFramed ? json : await this.#encrypt(json);
    if (writeNumber !== this.#writeCount) return; // superseded during encryption
    const expiresAt = isSaved ? Date.now() + SAVED_DRAFT_RETENTION_MILLISECONDS : undefined;
    this.#storage.setItem(this.#storageKey, JSON.stringify({ expiresAt, data }));
  }

  // Call `listener` when the same page in another tab stores a draft.
  addChangeListener(listener) {
    addEventListener("storage", ({ key, newValue }) => {
      if (key === this.#storageKey && newValue) listener();
    });
  }

  // Return the index of an equal segment or item in the original draft, or else `row` itself.
  #encodeRow(row) {
    const { segments, items } = this.#originalDraft;
    this.#originalIndexByJson ??= new Map(
      [segments, items].flatMap((rows) => rows.map((row, index) => [JSON.stringify(row), index])),
    );
    if (!this.#encodedRows.has(row)) {
      this.#encodedRows.set(row, this.#originalIndexByJson.get(JSON.stringify(row)) ?? row);
    }
    return this.#encodedRows.get(row);
  }

  #removeExpiredEntries() {
    for (const [key, value] of Object.entries(this.#storage)) {
      const isExpired =
        key.startsWith(STORAGE_KEY_PREFIX) && JSON.parse(value).expiresAt < Date.now();
      if (isExpired) this.#storage.removeItem(key);
    }
  }

  #getEncryptionKey() {
    return (this.#encryptionKey ??= crypto.subtle
      .digest("SHA-256", new TextEncoder().encode(this.#secret))
      .then((key) =>
        crypto.subtle.importKey("raw", key, "AES-GCM", false, ["encrypt", "decrypt"]),
      ));
  }

  async #encrypt(text) {
    const iv = crypto.getRandomValues(new Uint8Array(12));
    const [key, plaintext] = [await this.#getEncryptionKey(), new TextEncoder().encode(text)];
    const ciphertext = await crypto.subtle.encrypt({ name: "AES-GCM", iv }, key, plaintext);
    return [iv, new Uint8Array(ciphertext)].map(encodeBase64);
  }

  async #decrypt(data) {
    const [iv, ciphertext] = data.map(decodeBase64);
    const key = await this.#getEncryptionKey();
    const plaintext = await crypto.subtle.decrypt({ name: "AES-GCM", iv }, key, ciphertext);
    return new TextDecoder().decode(plaintext);
  }
}
