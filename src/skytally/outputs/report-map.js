// The report's map. Bokeh pans, zooms and draws the objects. The imagery lies beneath it as plain
// <img> elements, since a canvas may not load pictures in a page that was opened from disk.
"use strict";

const MOST_OUTLINES = 2500, DOT_CELL = 7, SETTLE_MS = 60, DASHED_MARGIN = 6;

// Fills `layer` with the pictures that `view` needs. A view is {left, top, zoom, width, height},
// with its corner in the image's pixels and its size in the screen's.
function layPictures(layer, number, view) {
  const image = RESULT.images[number], wanted = new Map();
  image.pictures.forEach(([scale, left, top, width, height], index) => {
    const x = (left - view.left) * view.zoom, y = (top - view.top) * view.zoom;
    const seen = x < view.width && y < view.height && x + width * view.zoom > 0 && y + height * view.zoom > 0;
    if (seen && (!index || scale * view.zoom > 0.3)) {
      wanted.set(`report-files/${number + 1}-${scale}-${left}-${top}.jpg`, [x, y, width, height, index]);
    }
  });
  const present = new Map([...layer.children].map((img) => [img.getAttribute("src"), img]));
  present.forEach((img, source) => wanted.has(source) || img.remove());
  wanted.forEach(([x, y, width, height, index], source) => {
    const img = present.get(source) ?? layer.appendChild(Object.assign(new Image(), { src: source, alt: "" }));
    img.style.cssText = `left:${x}px;top:${y}px;width:${width * view.zoom}px;height:${height * view.zoom}px;z-index:${index}`;
  });
}

class ObjectMap {
  // `styleOf(object)` gives its colour, or nothing to hide it. `onPick` hears of a click.
  constructor(element, styleOf, onPick) {
    const make = (name, attributes) => new (Bokeh.Models.get(name))(attributes);
    Object.assign(this, { element, styleOf, layer: element.querySelector(".pictures"), objects: [] });
    this.x = make("Range1d", { start: 0, end: 1 });
    this.y = make("Range1d", { start: 1, end: 0 });
    this.lines = make("ColumnDataSource", { data: { xs: [], ys: [], colour: [], width: [] } });
    this.dots = make("ColumnDataSource", { data: { x: [], y: [], colour: [] } });
    this.dashes = make("ColumnDataSource", { data: { xs: [], ys: [], colour: [] } });
    const field = (name) => ({ field: name });
    const outline = make("MultiLine", { xs: field("xs"), ys: field("ys"), line_color: field("colour"), line_width: field("width") });
    const dashed = make("MultiLine", { xs: field("xs"), ys: field("ys"), line_color: field("colour"), line_width: 2, line_dash: "dashed" });
    const dot = make("Scatter", { x: field("x"), y: field("y"), marker: "square", size: 4, fill_color: field("colour"), line_color: null });
    const zoom = make("WheelZoomTool", { speed: 1 / 300 });
    const plot = make("Plot", {
      x_range: this.x, y_range: this.y, sizing_mode: "stretch_both", min_border: 0, lod_threshold: null,
      background_fill_color: null, border_fill_color: null, outline_line_color: null, toolbar_location: null,
      toolbar: make("Toolbar", { tools: [make("PanTool"), zoom], active_scroll: zoom }),
      renderers: [[this.lines, outline], [this.dashes, dashed], [this.dots, dot]].map(([data_source, glyph]) => make("GlyphRenderer", { data_source, glyph })),
    });
    plot.on_event("tap", ({ x, y }) => onPick(this.objectAt(x, y)));
    for (const range of [this.x, this.y]) range.change.connect(() => this.moved());
    const page = new (Bokeh.require("document").Document)();
    page.add_root(plot);
    this.ready = Bokeh.embed.add_document_standalone(page, element.querySelector(".canvas"));
    new ResizeObserver(() => this.view && this.look(...this.centre, this.view.zoom)).observe(element);
  }

  show(number, objects) {
    Object.assign(this, { number, objects });
    this.fit();
  }

  fit() {
    const [, left, top, width, height] = RESULT.images[this.number].pictures[0];
    this.look(left + width / 2, top + height / 2, Math.min(this.element.clientWidth / width, this.element.clientHeight / height));
  }

  look(x, y, zoom) {
    const across = this.element.clientWidth / zoom / 2, down = this.element.clientHeight / zoom / 2;
    this.x.setv({ start: x - across, end: x + across });
    this.y.setv({ start: y + down, end: y - down });
    this.moved();
  }

  zoomBy(factor) {
    this.look(...this.centre, this.view.zoom * factor);
  }

  get centre() {
    return [(this.x.start + this.x.end) / 2, (this.y.start + this.y.end) / 2];
  }

  moved() {
    const { clientWidth: width, clientHeight: height } = this.element;
    this.view = { left: this.x.start, top: this.y.end, zoom: width / (this.x.end - this.x.start), width, height };
    layPictures(this.layer, this.number, this.view);
    clearTimeout(this.settling);
    this.settling = setTimeout(() => this.draw(), SETTLE_MS);
  }

  // Outlines for what is in view. If that is too many, at most one dot for each few screen pixels.
  draw() {
    const { left, top, zoom, width, height } = this.view, right = left + width / zoom, bottom = top + height / zoom;
    const seen = this.objects.filter((one) => {
      const [x, y, w, h] = one.box;
      return x < right && y < bottom && x + w > left && y + h > top && this.styleOf(one);
    });
    const lines = { xs: [], ys: [], colour: [], width: [] }, dots = { x: [], y: [], colour: [] }, cells = new Set();
    const addLine = (ring, [x, y], colour, lineWidth) => {
      lines.xs.push(ring.filter((_, i) => i % 2 === 0).map((step) => step + Math.round(x)));
      lines.ys.push(ring.filter((_, i) => i % 2).map((step) => step + Math.round(y)));
      lines.colour.push(colour);
      lines.width.push(lineWidth);
    };
    for (const one of seen) {
      const [x, y, w, h] = one.box, colour = this.styleOf(one);
      if (one === this.picked || (seen.length <= MOST_OUTLINES && Math.max(w, h) * zoom > 4)) {
        for (const ring of one.rings) addLine(ring, one.box, colour, one === this.picked ? 4 : 1.5);
        continue;
      }
      const cell = Math.floor((x * zoom) / DOT_CELL) * 1e6 + Math.floor((y * zoom) / DOT_CELL);
      if (cells.has(cell)) continue;
      cells.add(cell);
      dots.x.push(x + w / 2);
      dots.y.push(y + h / 2);
      dots.colour.push(colour);
    }
    for (const [x, y, w, h] of RESULT.images[this.number].gaps) {
      addLine([0, 0, w, 0, w, h, 0, h, 0, 0, w, h, w, 0, 0, h], [x, y], "#d93025", 2);
    }
    const misses = RESULT.images[this.number].nearMisses, margin = DASHED_MARGIN / zoom;
    this.dashes.data = {
      xs: misses.map(([, x, , w]) => [0, 1, 1, 0, 0].map((far) => x - margin + far * (w + 2 * margin))),
      ys: misses.map(([, , y, , h]) => [0, 0, 1, 1, 0].map((far) => y - margin + far * (h + 2 * margin))),
      colour: misses.map(([colour]) => colour),
    };
    this.lines.data = lines;
    this.dots.data = dots;
    this.element.dataset.inView = seen.length;
  }

  // The smallest whose box holds the point.
  objectAt(x, y) {
    const slack = 3 / this.view.zoom, size = (one) => one.box[2] * one.box[3];
    return this.objects
      .filter(({ box: [left, top, w, h] }) => x > left - slack && x < left + w + slack && y > top - slack && y < top + h + slack)
      .filter(this.styleOf)
      .sort((a, b) => size(a) - size(b))[0];
  }
}
