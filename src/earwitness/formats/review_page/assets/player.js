// Audio and video playback from the first source that works. Times are seconds of the recording.

const DURATION_TOLERANCE_SECONDS = 2;
const MAX_VIDEO_DRIFT_SECONDS = 0.2;

class Player {
  #element = getElement("player");
  #mutedVideo = getElement("muted-video"); // shows the recording while the audio preview plays
  #notice = new Notice(getElement("player-notice"));
  #media;
  #metadata;
  #onTimeChange;
  #previewSource;
  #fallbackSources;
  #source;
  #openedFileName;
  #pendingTime = 0; // the playhead while no source is loaded
  #stopTime = Infinity;

  // `media` comes from page.py, and `metadata` from the transcript.
  constructor(media, metadata, onTimeChange) {
    this.#media = media;
    this.#metadata = metadata;
    this.#onTimeChange = onTimeChange;
    if (getElement("audio-preview").hasChildNodes()) {
      this.#previewSource = { start: media.copy.start };
    }
    const element = this.#element;
    element.onerror = () => this.#loadNextSource();
    element.onloadedmetadata = () => this.#validateSource();
    element.onplay = () => this.#animate();
    element.onpause = element.onseeking = element.ontimeupdate = () => this.#synchronize();
    this.#mutedVideo.onloadedmetadata = () => this.#render();
    getElement("video-panel").onclick = () => this.togglePlayback();
    this.#loadUrls(media.links);
  }

  get time() {
    const { readyState, currentTime } = this.#element;
    return readyState ? currentTime + this.#source.start : this.#pendingTime;
  }

  get isPlaying() {
    return Boolean(this.#source) && !this.#element.paused;
  }

  set playbackRate(rate) {
    for (const element of [this.#element, this.#mutedVideo]) {
      element.playbackRate = element.defaultPlaybackRate = rate;
    }
  }

  // Play `file` if it can be the transcript's recording. Otherwise ask first.
  offerFile(file) {
    const expectedName = this.#media.name ?? this.#openedFileName;
    if (!this.#source || file.name === expectedName) return this.openFile(file);
    this.#notice.show(
      `${file.name} is not the recording of this transcript. It needs a transcript of its own.`,
      { label: "Play it anyway", handler: () => this.openFile(file) },
    );
  }

  openFile(file) {
    this.#pendingTime = this.time;
    this.#openedFileName = file.name;
    this.#loadUrls([URL.createObjectURL(file)]);
  }

  seek(time) {
    this.#pendingTime = Math.max(time, 0);
    this.#stopTime = Infinity;
    if (this.#element.readyState) {
      this.#element.currentTime = Math.max(time - this.#source.start, 0);
    }
    this.#onTimeChange();
  }

  play(startTime, stopTime = Infinity) {
    if (startTime !== undefined) this.seek(startTime);
    this.#stopTime = stopTime;
    // play() rejects if the source fails, which the notice reports, or if pause() interrupts it.
    if (this.#source) this.#element.play().catch(() => {});
  }

  pause() {
    this.#element.pause();
  }

  togglePlayback() {
    if (this.isPlaying) this.pause();
    else this.play();
  }

  #loadUrls(urls) {
    const preview = this.#previewSource;
    const sources = preview && !this.#media.playable ? [] : urls.map((url) => ({ url, start: 0 }));
    this.#fallbackSources = preview ? [...sources, preview] : [...sources];
    this.#loadNextSource();
    if (!this.#media.has_video || sources.length) return;
    const videoUrls = [...urls];
    const loadNextVideo = () => {
      if (videoUrls.length) this.#mutedVideo.src = videoUrls.shift();
    };
    this.#mutedVideo.onerror = loadNextVideo;
    loadNextVideo();
  }

  #loadNextSource() {
    this.#source = this.#fallbackSources.shift();
    if (this.#source) {
      this.#source.url ??= URL.createObjectURL(
        new Blob([decodeBase64(getElement("audio-preview").textContent)], { type: "audio/webm" }),
      );
      this.#element.src = this.#source.url;
      return;
    }
    this.#element.removeAttribute("src");
    this.#element.load();
    if (this.#openedFileName) {
      const hint = "--page-audio embed puts playable audio inside the page.";
      this.#showWarning(`This browser cannot play ${this.#openedFileName}. ${hint}`);
    } else if (this.#media.name) {
      const { name } = this.#media;
      this.#showWarning(`${name} has moved, or this browser cannot play it. Drop it here.`);
    } else {
      this.#showWarning("To listen, drop the recording on this page. It stays on your computer.");
    }
    this.#render();
  }

  #validateSource() {
    const { duration, seekable } = this.#element;
    const isRecording = this.#source !== this.#previewSource;
    const excessSeconds = isRecording ? duration - this.#metadata.duration : 0;
    const isTooShort = excessSeconds < -DURATION_TOLERANCE_SECONDS;
    // Browser recordings have no index, and some HTTP servers do not support range requests.
    const isSeekable = Number.isFinite(duration) && seekable.length > 0 && seekable.end(0) > 0;
    const isTooLong =
      isSeekable && !this.#metadata.settings.end && excessSeconds > DURATION_TOLERANCE_SECONDS;
    if ((isTooShort || !isSeekable) && this.#fallbackSources.length) return this.#loadNextSource();
    if (isTooShort || isTooLong) {
      const order = isTooShort ? "before" : "after";
      this.#showWarning(`This recording ends at ${formatTime(duration)}, ${order} the transcript.`);
    } else if (isRecording && !this.#media.playable && !this.#openedFileName) {
      this.#showWarning("This file may play muted or out of sync; --page-audio embed avoids that.");
    } else {
      this.#notice.hide();
    }
    this.#render();
    this.seek(this.#pendingTime);
  }

  #showWarning(message) {
    const handler = () => getElement("file-input").click();
    this.#notice.show(message, { label: "Choose the recording…", handler });
  }

  #render() {
    for (const element of [this.#element, this.#mutedVideo]) element.hidden = !element.videoWidth;
    getElement("video-panel").hidden = this.#element.hidden && this.#mutedVideo.hidden;
    getElement("play").disabled = !this.#source;
  }

  #animate() {
    this.#synchronize();
    if (this.isPlaying) requestAnimationFrame(() => this.#animate());
  }

  #synchronize() {
    if (this.time >= this.#stopTime) {
      this.#stopTime = Infinity;
      this.pause();
    }
    const video = this.#mutedVideo;
    if (video.readyState) {
      const drift = Math.abs(video.currentTime - this.time);
      if (drift > MAX_VIDEO_DRIFT_SECONDS && !video.seeking) video.currentTime = this.time;
      if (!this.isPlaying) video.pause();
      else if (video.paused) video.play().catch(() => {});
    }
    this.#onTimeChange();
  }
}
