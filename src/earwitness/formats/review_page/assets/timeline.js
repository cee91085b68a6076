// The two timelines: a detail view around the playhead, and an overview of the whole recording.

const DETAIL_PIXELS_PER_SECOND = 36;
const TICK_INTERVAL_SECONDS = 5;

// Clears a canvas, and draws on it with x in seconds of `span` and y in CSS pixels.
class TimelinePainter {
  #span;
  #style = getComputedStyle(document.body);
  #colors = {};

  constructor(canvas, span, { clientWidth, clientHeight } = canvas) {
    this.#span = span;
    this.width = clientWidth;
    this.height = clientHeight;
    canvas.width = clientWidth * devicePixelRatio;
    canvas.height = clientHeight * devicePixelRatio;
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
  }

  getX(time) {
    return ((time - this.#span.start) / getDuration(this.#span)) * this.width;
  }

  setColor(colorName, alpha = 1) {
    this.#colors[colorName] ??= this.#style.getPropertyValue(`--${colorName}`);
    this.context.fillStyle = this.#colors[colorName];
    this.context.globalAlpha = alpha;
  }

  fillSpan({ start, end }, colorName, { top = 0, height = this.height, alpha, minWidth = 0.5 }) {
    this.setColor(colorName, alpha);
    const width = Math.max(this.getX(end) - this.getX(start), minWidth);
    this.context.fillRect(this.getX(start), top, width, height);
  }

  drawTick(time) {
    const style = { top: 6, height: 10, alpha: 0.5, minWidth: 1 };
    this.fillSpan({ start: time, end: time }, "muted", style);
    this.setColor("muted");
    this.context.font = `11px ${this.#style.fontFamily}`;
    this.context.fillText(formatTime(time), this.getX(time) + 4, 15);
  }

  drawPlayhead(time) {
    this.fillSpan({ start: time, end: time }, "foreground", { minWidth: 2 });
  }
}

class Timeline {
  #detailCanvas = getElement("detail-timeline");
  #overviewCanvas = getElement("overview-timeline");
  #overviewCache = createElement("canvas"); // the overview without the playhead
  #fullSpan;
  #detailSpan = { start: 0, end: 0 };
  #preview;
  #levels;
  #draft;
  #time = 0;

  // `preview` has the waveform of the embedded audio, if there is any.
  constructor(fullSpan, preview, onSeek) {
    this.#fullSpan = fullSpan;
    this.#preview = preview;
    this.#levels = decodeBase64(preview?.levels ?? "");
    for (const canvas of [this.#detailCanvas, this.#overviewCanvas]) {
      const isOverview = canvas === this.#overviewCanvas;
      const getPointerTime = ({ offsetX }) => {
        const span = isOverview ? fullSpan : this.#detailSpan;
        return span.start + clamp(offsetX / canvas.clientWidth, 0, 1) * getDuration(span);
      };
      canvas.onpointerdown = (event) => {
        canvas.setPointerCapture(event.pointerId);
        onSeek(getPointerTime(event));
      };
      canvas.onpointermove = (event) => {
        canvas.title = formatTime(getPointerTime(event));
        if (event.buttons && isOverview) onSeek(getPointerTime(event));
      };
    }
    new ResizeObserver(() => this.render(this.#draft)).observe(this.#overviewCanvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.render(this.#draft);
  }

  render(draft) {
    this.#draft = draft;
    const painter = new TimelinePainter(this.#overviewCache, this.#fullSpan, this.#overviewCanvas);
    const height = (painter.height - 12) / (draft.speakers.length || 1);
    for (const segment of draft.segments) {
      const top = 9 + (segment.speakerIndex ?? 0) * height;
      const colorName = getSpeakerColorName(segment.speakerIndex);
      painter.fillSpan(segment, colorName, { top, height, alpha: 0.8 });
    }
    for (const item of draft.items.filter(isActiveItem)) {
      const emphasis = item.kind === Kind.SOUND ? { alpha: 0.5, minWidth: 1 } : { minWidth: 3 };
      painter.fillSpan(item, item.kind, { top: 3, height: 4, ...emphasis });
    }
    this.setTime(this.#time);
  }

  setTime(time) {
    this.#time = time;
    const fullDuration = getDuration(this.#fullSpan);
    const capacity = this.#detailCanvas.clientWidth / DETAIL_PIXELS_PER_SECOND;
    const duration = Math.min(capacity, fullDuration);
    const { start, end } = this.#detailSpan;
    if (time < start || time > end - duration / 10 || Math.abs(end - start - duration) > 0.01) {
      this.#detailSpan = fitSpan(time - duration / 4, duration, this.#fullSpan);
    }
    this.#drawDetail();
    const painter = new TimelinePainter(this.#overviewCanvas, this.#fullSpan);
    const { context, width, height } = painter;
    if (this.#overviewCache.width) context.drawImage(this.#overviewCache, 0, 0, width, height);
    if (duration < fullDuration) painter.fillSpan(this.#detailSpan, "foreground", { alpha: 0.09 });
    painter.drawPlayhead(time);
  }

  #drawDetail() {
    const span = this.#detailSpan;
    const painter = new TimelinePainter(this.#detailCanvas, span);
    for (const item of this.#draft.items) {
      if (!spansOverlap(item, span) || !isActiveItem(item)) continue;
      painter.fillSpan(item, item.kind, { alpha: 0.16 });
      painter.fillSpan(item, item.kind, { height: 3 });
    }
    const segments = this.#draft.segments.filter((segment) => spansOverlap(segment, span));
    const centerY = (painter.height + 16) / 2;
    if (this.#preview) this.#drawWaveform(painter, segments, centerY);
    else this.#drawWords(painter, segments, centerY);
    const firstTick = Math.ceil(span.start / TICK_INTERVAL_SECONDS) * TICK_INTERVAL_SECONDS;
    for (let time = firstTick; time < span.end; time += TICK_INTERVAL_SECONDS) {
      painter.drawTick(time);
    }
    painter.drawPlayhead(this.#time);
  }

  #drawWaveform(painter, segments, centerY) {
    const [span, { start, rate }] = [this.#detailSpan, this.#preview];
    const getLevelIndex = (time) => Math.max(Math.round((time - start) * rate), 0);
    const barSeconds = (3 * getDuration(span)) / painter.width;
    for (let time = span.start; time < span.end; time += barSeconds) {
      const levels = this.#levels.subarray(
        getLevelIndex(time),
        getLevelIndex(time + barSeconds) + 1,
      );
      const height = (Math.max(8, ...levels) / 255) * (painter.height - 22);
      const segment = segments.findLast((segment) => containsTime(segment, time));
      const colorName = segment ? getSpeakerColorName(segment.speakerIndex) : Kind.SOUND;
      painter.setColor(colorName, time < this.#time ? 1 : 0.6);
      painter.context.fillRect(Math.round(painter.getX(time)), centerY - height / 2, 2, height);
    }
  }

  #drawWords(painter, segments, centerY) {
    const laneHeight = 20 / (this.#draft.speakers.length || 1);
    for (const { words, speakerIndex = 0 } of segments) {
      const top = centerY - 10 + speakerIndex * laneHeight;
      for (const { start, end } of words) {
        const style = { top, height: laneHeight - 1, alpha: start < this.#time ? 0.9 : 0.5 };
        painter.fillSpan({ start, end: end - 0.04 }, getSpeakerColorName(speakerIndex), style);
      }
    }
  }
}
