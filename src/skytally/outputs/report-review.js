// The report's counts, gallery and corrections. Labels and names enter the page only as text.
"use strict";

const A_PAGE = 24, CROP = 150, REJECTED = "#888888", NEW_LABEL = "#ffffff";
const $ = (id) => document.getElementById(id);
const element = (tag, properties = {}, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

const colours = new Map(RESULT.labels.map((label, index) => [label, RESULT.colours[index]]));
const keyOf = (image, box, label) => JSON.stringify([image, box, label]);
// Earlier rounds, which `export` has applied. Each saved file holds them too.
const rejectedEarlier = RESULT.corrections.filter(({ label }) => label === null);
const firstLabels = new Map(RESULT.corrections.map(({ image, bbox, was, label }) => [keyOf(image, bbox, label), was]));
const objects = RESULT.objects
  .map(([image, number, score, box, rings]) => {
    const label = RESULT.labels[number], first = firstLabels.get(keyOf(RESULT.images[image].name, box, label));
    return { image, was: label, label, first: first ?? label, isSaved: first !== undefined, score, box, rings };
  })
  .sort((a, b) => a.score - b.score);
const hidden = new Set();
let page = 0, unsaved = false;

const colourOf = (one) => (one.label === null ? REJECTED : colours.get(one.label) ?? NEW_LABEL);
const isShown = (one) => !hidden.has(one.label ?? one.was);
const map = new ObjectMap($("map"), (one) => isShown(one) && colourOf(one), pick);

function showImage(number) {
  $("image").value = number;
  map.show(number, objects.filter((one) => one.image === number));
}

function pick(one) {
  map.picked = one;
  $("picked").replaceChildren(one ? card(one) : "Click an object to correct it.");
  map.draw();
}

function goTo(one) {
  const [x, y, width, height] = one.box;
  if (one.image !== map.number) showImage(one.image);
  map.look(x + width / 2, y + height / 2, Math.min(4, map.view.height / 3 / Math.max(width, height)));
  pick(one);
  $("map").scrollIntoView({ block: "nearest" });
}

function crop(one) {
  const [x, y, width, height] = one.box, zoom = CROP / Math.max(1.5 * width, 1.5 * height, 40);
  const view = { left: x + width / 2 - CROP / 2 / zoom, top: y + height / 2 - CROP / 2 / zoom, zoom, width: CROP, height: CROP };
  const layer = element("span", { className: "pictures" }), canvas = element("canvas", { width: CROP, height: CROP });
  layPictures(layer, one.image, view);
  const pen = Object.assign(canvas.getContext("2d"), { strokeStyle: colourOf(one), lineWidth: 1.5 });
  for (const ring of one.rings) {
    pen.beginPath();
    for (let i = 0; i < ring.length; i += 2) pen.lineTo((x + ring[i] - view.left) * zoom, (y + ring[i + 1] - view.top) * zoom);
    pen.stroke();
  }
  return element("button", { className: "crop", title: "Show on the map", onclick: () => goTo(one) }, layer, canvas);
}

function card(one) {
  const rejected = one.label === null;
  const label = element("input", { value: one.label ?? one.was, disabled: rejected, maxLength: 200, ariaLabel: "Label" });
  label.setAttribute("list", "labels");
  label.onchange = () => correct(one, spelled(label.value) || one.was);
  const reject = element("button", { className: "reject", onclick: () => correct(one, rejected ? one.was : null) }, rejected ? "Restore" : "Reject");
  const score = element("span", { className: "score" }, one.score.toFixed(2));
  return element("div", { className: rejected ? "card rejected" : "card" }, crop(one), label, element("div", {}, score, reject));
}

function spelled(text) {
  const typed = text.trim();
  return [...colours.keys()].find((known) => known.toLowerCase() === typed.toLowerCase()) ?? typed;
}

function correct(one, label) {
  one.label = label;
  unsaved = true;
  // Later, since the click that ended an edit may be on its way to another card.
  setTimeout(refresh, 150);
}

function refresh() {
  const counts = new Map(RESULT.labels.map((label) => [label, 0]));
  for (const { label } of objects) if (label !== null) counts.set(label, (counts.get(label) ?? 0) + 1);
  $("counts").replaceChildren(...[...counts].map(([label, count]) => {
    const box = element("input", { type: "checkbox", checked: !hidden.has(label), onchange: () => toggle(label) });
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = colourOf({ label });
    const name = element("td", {}, element("label", {}, box, swatch, label));
    return element("tr", {}, name, element("td", { className: "number" }, String(count)));
  }));
  $("labels").replaceChildren(...[...counts.keys()].map((value) => element("option", { value })));

  const shown = objects.filter(isShown), last = Math.max(0, Math.ceil(shown.length / A_PAGE) - 1);
  page = Math.max(0, Math.min(page, last));
  $("gallery").replaceChildren(...shown.slice(page * A_PAGE, (page + 1) * A_PAGE).map(card));
  $("page").textContent = `Page ${page + 1} of ${last + 1}`;
  $("changes").textContent = `${corrections().length} corrections${unsaved ? ", not saved" : ""}`;
  pick(map.picked);
}

function toggle(label) {
  if (!hidden.delete(label)) hidden.add(label);
  refresh();
}

// A correction that was saved and then taken back stays listed, or its earlier round would stand.
const corrected = () => objects.filter((object) => object.label !== object.first || object.isSaved);

function corrections() {
  const rows = corrected().map(({ image, box, first, label }) => ({ image: RESULT.images[image].name, bbox: box, was: first, label }));
  return [...rejectedEarlier, ...rows];
}

function save() {
  const rows = corrections(), names = new Set(rows.map(({ image }) => image));
  const images = Object.fromEntries(Object.entries(RESULT.fingerprints).filter(([name]) => names.has(name)));
  const text = JSON.stringify({ format_version: 1, corrections: rows, images }, null, 1);
  for (const object of corrected()) object.isSaved = true;
  element("a", { href: URL.createObjectURL(new Blob([text], { type: "application/json" })), download: "corrections.json" }).click();
  unsaved = false;
  refresh();
}

async function load(file) {
  const known = new Map(objects.flatMap((object) => [object.was, object.first].map((label) => [keyOf(RESULT.images[object.image].name, object.box, label), object])));
  const gone = new Set(rejectedEarlier.map(({ image, bbox, was }) => keyOf(image, bbox, was)));
  const hasOtherPixels = ([name, { windows, sha256 }]) => {
    const own = RESULT.fingerprints[name];
    return own && String(own.windows) === String(windows) && own.sha256 !== sha256;
  };
  try {
    const saved = JSON.parse(await file.text());
    if (Object.entries(saved.images ?? {}).some(hasOtherPixels)) throw new Error();
    const pairs = saved.corrections
      .filter(({ image, bbox, was, label }) => label !== null || !gone.has(keyOf(image, bbox, was)))
      .map((one) => [known.get(keyOf(one.image, one.bbox, one.was)), one.label]);
    if (saved.format_version !== 1 || pairs.some(([one, label]) => !one || (label !== null && typeof label !== "string"))) throw new Error();
    for (const [object, label] of pairs) Object.assign(object, { label, isSaved: true });
    refresh();
  } catch {
    $("changes").textContent = `${file.name} holds no corrections of this result, so nothing was loaded.`;
  }
}

$("image").append(...RESULT.images.flatMap((image, number) => (image ? [element("option", { value: number }, image.name)] : [])));
$("image").onchange = () => (showImage(Number($("image").value)), pick());
$("zoom-in").onclick = () => map.zoomBy(2);
$("zoom-out").onclick = () => map.zoomBy(0.5);
$("fit").onclick = () => map.fit();
$("previous").onclick = () => (page--, refresh());
$("next").onclick = () => (page++, refresh());
$("save").onclick = save;
$("load").onchange = ({ target }) => target.files.length && load(target.files[0]);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
showImage(RESULT.images.findIndex(Boolean));
refresh();
