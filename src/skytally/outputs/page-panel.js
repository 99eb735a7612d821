// What both pages have beside the map. Labels and names enter a page only as text.
"use strict";

const CROP = 150;
const $ = (id) => document.getElementById(id);
const element = (tag, properties = {}, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};
const numberCell = (value, tag = "td") => element(tag, { className: "number" }, typeof value === "number" ? value.toLocaleString("en") : value);

const hiddenLabels = new Set();

// `columns` are [title, counts by label]. A tick shows or hides a label's objects.
function showCounts(colours, columns, onToggle) {
  const rows = [...colours].map(([label, colour]) => {
    const onchange = () => (hiddenLabels.delete(label) || hiddenLabels.add(label), onToggle());
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = colour;
    const name = element("label", {}, element("input", { type: "checkbox", checked: !hiddenLabels.has(label), onchange }), swatch, label);
    return element("tr", {}, element("td", {}, name), ...columns.map(([, counts]) => numberCell(counts ? counts.get(label) ?? 0 : "-")));
  });
  $("counts").replaceChildren(element("tr", {}, element("th", {}, "Class"), ...columns.map(([title]) => numberCell(title, "th"))), ...rows);
}

function countLabels(objects) {
  const counts = new Map();
  for (const { label } of objects) counts.set(label, (counts.get(label) ?? 0) + 1);
  return counts;
}

function crop(one, image, colour, onclick) {
  const [x, y, width, height] = one.box, zoom = CROP / Math.max(1.5 * width, 1.5 * height, 40);
  const view = { left: x + width / 2 - CROP / 2 / zoom, top: y + height / 2 - CROP / 2 / zoom, zoom, width: CROP, height: CROP };
  const layer = element("span", { className: "pictures" }), canvas = element("canvas", { width: CROP, height: CROP });
  layPictures(layer, image, view);
  const pen = Object.assign(canvas.getContext("2d"), { strokeStyle: colour, lineWidth: 1.5 });
  for (const ring of ringsOf(one)) {
    pen.beginPath();
    for (let i = 0; i < ring.length; i += 2) pen.lineTo((x + ring[i] - view.left) * zoom, (y + ring[i + 1] - view.top) * zoom);
    pen.stroke();
  }
  return element("button", { className: "crop", title: "Show on the map", onclick }, layer, canvas);
}

// `images` has a gap for each that can't be shown.
function setUpTools(map, images, showImage) {
  $("image").append(...images.flatMap((image, number) => (image ? [element("option", { value: number }, image.name)] : [])));
  $("image").onchange = () => (showImage(Number($("image").value)), $("image").blur());
  $("zoom-in").onclick = () => map.zoomBy(2);
  $("zoom-out").onclick = () => map.zoomBy(0.5);
  $("fit").onclick = () => map.fit(map.image.bounds, 1);
}
