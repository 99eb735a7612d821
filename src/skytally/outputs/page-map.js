// The map of the report and of the review page. Bokeh pans, zooms and draws the objects. The imagery
// lies beneath it as plain <img> elements, since a canvas may not load pictures in a page from disk.
"use strict";

const MOST_OUTLINES = 2500, DOT_CELL = 7, SETTLE_MS = 60, BAR_PIXELS = 120;

// Fills `layer` with the pictures that `view` needs. A view is {left, top, zoom, width, height},
// with its corner in the image's pixels and its size in the screen's.
function layPictures(layer, image, view) {
  const wanted = new Map();
  image.picturesFor(view).forEach(([source, left, top, width, height], index) => {
    const x = (left - view.left) * view.zoom, y = (top - view.top) * view.zoom;
    if (x < view.width && y < view.height && x + width * view.zoom > 0 && y + height * view.zoom > 0) {
      wanted.set(source, [x, y, width, height, index]);
    }
  });
  const present = new Map([...layer.children].map((img) => [img.getAttribute("src"), img]));
  present.forEach((img, source) => wanted.has(source) || img.remove());
  wanted.forEach(([x, y, width, height, index], source) => {
    const img = present.get(source) ?? layer.appendChild(Object.assign(new Image(), { src: source, alt: "" }));
    img.style.cssText = `left:${x}px;top:${y}px;width:${width * view.zoom}px;height:${height * view.zoom}px;z-index:${index}`;
  });
}

// A ring is a flat list of x and y, from the corner of its object's box.
const boxRing = ([, , w, h]) => [0, 0, w, 0, w, h, 0, h, 0, 0];
const ringsOf = (one) => one.rings ?? [boxRing(one.box)];

function isInside(one, x, y) {
  let inside = false;
  const u = x - Math.round(one.box[0]), v = y - Math.round(one.box[1]);
  for (const ring of ringsOf(one)) {
    for (let i = 2; i < ring.length; i += 2) {
      const [x0, y0, x1, y1] = ring.slice(i - 2, i + 2);
      if (y0 > v !== y1 > v && u < x0 + ((v - y0) / (y1 - y0)) * (x1 - x0)) inside = !inside;
    }
  }
  return inside;
}

class ObjectMap {
  // `styleOf(object)` gives {colour, width, dashed}, or nothing to hide it. `onPick` hears of a click,
  // and `onDraw` of the objects that are outlined.
  constructor(element, styleOf, onPick, onDraw = () => {}) {
    const make = (name, attributes) => new (Bokeh.Models.get(name))(attributes);
    Object.assign(this, { element, styleOf, onDraw, layer: element.querySelector(".pictures"), objects: [], frames: [] });
    this.x = make("Range1d", { start: 0, end: 1 });
    this.y = make("Range1d", { start: 1, end: 0 });
    [this.lines, this.dashes] = [0, 1].map(() => make("ColumnDataSource", { data: { xs: [], ys: [], colour: [], width: [] } }));
    this.dots = make("ColumnDataSource", { data: { x: [], y: [], colour: [] } });
    const field = (name) => ({ field: name });
    const line = (line_dash) => make("MultiLine", { xs: field("xs"), ys: field("ys"), line_color: field("colour"), line_width: field("width"), line_dash });
    const dot = make("Scatter", { x: field("x"), y: field("y"), marker: "square", size: 4, fill_color: field("colour"), line_color: null });
    const zoom = make("WheelZoomTool", { speed: 1 / 300 });
    const plot = make("Plot", {
      x_range: this.x, y_range: this.y, sizing_mode: "stretch_both", min_border: 0, lod_threshold: null,
      background_fill_color: null, border_fill_color: null, outline_line_color: null, toolbar_location: null,
      toolbar: make("Toolbar", { tools: [make("PanTool"), zoom], active_scroll: zoom }),
      renderers: [[this.lines, line("solid")], [this.dashes, line("dashed")], [this.dots, dot]].map(([data_source, glyph]) => make("GlyphRenderer", { data_source, glyph })),
    });
    // Bokeh takes a quick second click for a double one, wherever it falls.
    for (const event of ["tap", "doubletap"]) plot.on_event(event, ({ x, y }) => onPick(this.objectAt(x, y)));
    for (const range of [this.x, this.y]) range.change.connect(() => this.moved());
    const page = new (Bokeh.require("document").Document)();
    page.add_root(plot);
    this.ready = Bokeh.embed.add_document_standalone(page, element.querySelector(".canvas"));
    new ResizeObserver(() => this.view && this.look(...this.centre, this.view.zoom)).observe(element);
  }

  show(image, objects) {
    Object.assign(this, { image, objects });
    this.fit(image.bounds, 1);
  }

  // `room` is the view's size over the box's.
  fit([left, top, width, height], room, closest = Infinity) {
    const zoom = Math.min(this.element.clientWidth / width / room, this.element.clientHeight / height / room, closest);
    this.look(left + width / 2, top + height / 2, zoom);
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

  pixelAt({ clientX, clientY }) {
    const { left, top } = this.element.getBoundingClientRect();
    return [this.view.left + (clientX - left) / this.view.zoom, this.view.top + (clientY - top) / this.view.zoom];
  }

  moved() {
    const { clientWidth: width, clientHeight: height } = this.element;
    this.view = { left: this.x.start, top: this.y.end, zoom: width / (this.x.end - this.x.start), width, height };
    layPictures(this.layer, this.image, this.view);
    this.drawScaleBar();
    clearTimeout(this.settling);
    this.settling = setTimeout(() => this.draw(), SETTLE_MS);
  }

  drawScaleBar() {
    const perPixel = (this.image.resolution ?? 1) / this.view.zoom, power = 10 ** Math.floor(Math.log10(BAR_PIXELS * perPixel));
    const length = power * [5, 2, 1].find((step) => step * power <= BAR_PIXELS * perPixel), bar = this.element.querySelector(".scale");
    bar.style.width = `${length / perPixel}px`;
    bar.textContent = `${length.toLocaleString("en")} ${this.image.resolution ? "m" : "pixels"}`;
  }

  // Outlines for what is in view. If that is too many, at most one dot for each few screen pixels.
  draw() {
    const { left, top, zoom, width, height } = this.view, right = left + width / zoom, bottom = top + height / zoom;
    const seen = this.objects.filter((one) => {
      const [x, y, w, h] = one.box;
      return x < right && y < bottom && x + w > left && y + h > top && this.styleOf(one);
    });
    const [solid, dashed] = [0, 1].map(() => ({ xs: [], ys: [], colour: [], width: [] }));
    const dots = { x: [], y: [], colour: [] }, cells = new Set(), outlined = [];
    const addLines = (one, style) => {
      const lines = style.dashed ? dashed : solid;
      for (const ring of ringsOf(one)) {
        lines.xs.push(ring.filter((_, i) => i % 2 === 0).map((step) => step + Math.round(one.box[0])));
        lines.ys.push(ring.filter((_, i) => i % 2).map((step) => step + Math.round(one.box[1])));
        lines.colour.push(style.colour);
        lines.width.push(one === this.picked ? 4.5 : style.width);
      }
    };
    for (const one of seen) {
      const [x, y, w, h] = one.box, style = this.styleOf(one);
      if (one === this.picked || (seen.length <= MOST_OUTLINES && Math.max(w, h) * zoom > 4)) {
        addLines(one, style);
        outlined.push(one);
        continue;
      }
      const cell = Math.floor((x * zoom) / DOT_CELL) * 1e6 + Math.floor((y * zoom) / DOT_CELL);
      if (cells.has(cell)) continue;
      cells.add(cell);
      dots.x.push(x + w / 2);
      dots.y.push(y + h / 2);
      dots.colour.push(style.colour);
    }
    for (const [x, y, w, h] of this.image.gaps) {
      addLines({ box: [x, y], rings: [[0, 0, w, 0, w, h, 0, h, 0, 0, w, h, w, 0, 0, h]] }, { colour: "#d93025", width: 2 });
    }
    for (const frame of this.frames) addLines(frame, frame);
    [this.lines.data, this.dashes.data, this.dots.data] = [solid, dashed, dots];
    this.element.dataset.inView = seen.length;
    this.onDraw(outlined);
  }

  // The smallest whose outline holds the point. A tiny object may be missed by a few screen pixels.
  objectAt(x, y) {
    const slack = 3 / this.view.zoom, size = (one) => one.box[2] * one.box[3];
    const near = this.objects
      .filter(({ box: [left, top, w, h] }) => x > left - slack && x < left + w + slack && y > top - slack && y < top + h + slack)
      .filter(this.styleOf)
      .sort((a, b) => size(a) - size(b));
    const around = [[slack, 0], [-slack, 0], [0, slack], [0, -slack]];
    return near.find((one) => isInside(one, x, y)) ?? near.find((one) => around.some(([u, v]) => isInside(one, x + u, y + v)));
  }
}
