// The report's map, counts and gallery. It is read-only.
"use strict";

const A_PAGE = 24, DASHED_MARGIN = 4;
const colours = new Map(RESULT.labels.map((label, index) => [label, RESULT.colours[index]]));
const objects = RESULT.objects
  .map(([image, label, score, box, rings, id, isMarked]) => ({ image, label: RESULT.labels[label], score, box, rings, id, isMarked }))
  .sort((a, b) => a.score - b.score);
const images = RESULT.images.map((image, number) => image && {
  ...image,
  bounds: image.pictures[0].slice(1),
  picturesFor: ({ zoom }) => image.pictures
    .filter(([scale], index) => !index || scale * zoom > 0.3)
    .map(([scale, left, top, ...size]) => [`report-files/${number + 1}-${scale}-${left}-${top}.jpg`, left, top, ...size]),
});
let page = 0;

const isShown = (one) => !hiddenLabels.has(one.label);
const map = new ObjectMap($("map"), (one) => isShown(one) && { colour: colours.get(one.label), width: one.isMarked ? 3 : 1.5 }, pick);

function showImage(number) {
  $("image").value = number;
  map.frames = images[number].nearMisses.map(([colour, x, y, w, h]) => (
    { box: [x - DASHED_MARGIN, y - DASHED_MARGIN, w + 2 * DASHED_MARGIN, h + 2 * DASHED_MARGIN], colour, width: 2, dashed: true }
  ));
  map.picked = undefined;
  map.show(images[number], objects.filter((one) => one.image === number));
  refresh();
}

function pick(one) {
  map.picked = one;
  $("picked").replaceChildren(one ? card(one) : "Click an object to see it.");
  map.draw();
}

function goTo(one) {
  if (images[one.image] !== map.image) showImage(one.image);
  map.fit(one.box, 3, 4);
  pick(one);
  $("map").scrollIntoView({ block: "nearest" });
}

function card(one) {
  const score = element("span", { className: "score" }, one.isMarked ? "marked" : one.score.toFixed(2));
  const picture = crop(one, images[one.image], colours.get(one.label), () => goTo(one));
  return element("div", { className: "card" }, picture, element("span", { className: "label" }, one.label), element("div", {}, score, element("code", {}, one.id ?? "")));
}

function refresh() {
  const all = ["All images", countLabels(objects)];
  showCounts(colours, images.length > 1 ? [["This image", countLabels(map.objects)], all] : [["This image", all[1]]], refresh);
  const shown = objects.filter(isShown), last = Math.max(0, Math.ceil(shown.length / A_PAGE) - 1);
  page = Math.max(0, Math.min(page, last));
  $("gallery").replaceChildren(...shown.slice(page * A_PAGE, (page + 1) * A_PAGE).map(card));
  $("page").textContent = `Page ${page + 1} of ${last + 1}`;
  pick(map.picked);
}

setUpTools(map, images, showImage);
$("previous").onclick = () => (page--, refresh());
$("next").onclick = () => (page++, refresh());
showImage(images.findIndex(Boolean));
