// The review page. The server holds all state, and shows an action as done only once it is on disk.
"use strict";

const TILE = 512, POLL_MS = 1000, DOUBLE_CLICK_MS = 600, UNSEEN_MS = 200, DRAG_PIXELS = 5, PLOT_ROOM = 1.35;
const COUNTED = 0, MARKED = 1, NEAR = 2, REJECTED = 3;
const objects = new Map(), skipped = new Set(), outlineWanted = new Set();
let state = { token: "" }, colours = new Map(), tab = "correct", doubt, plot, isActing = false, isAdding = false;

const scenes = SCENES.map((scene, number) => scene.size && {
  ...scene,
  number,
  bounds: [0, 0, ...scene.size],
  picturesFor(view) {
    const [width, height] = scene.size, coarsest = 2 ** Math.max(0, Math.ceil(Math.log2(Math.max(width, height) / TILE)));
    const scale = Math.min(coarsest, 2 ** Math.max(0, Math.floor(Math.log2(1.2 / view.zoom)))), side = TILE * scale, found = [];
    const right = Math.min(width, view.left + view.width / view.zoom), bottom = Math.min(height, view.top + view.height / view.zoom);
    for (let top = Math.max(0, Math.floor(view.top / side)) * side; top < bottom; top += side) {
      for (let left = Math.max(0, Math.floor(view.left / side)) * side; left < right; left += side) {
        found.push([`/tiles/${number}/${scale}/${left}/${top}`, left, top, Math.min(side, width - left), Math.min(side, height - top)]);
      }
    }
    return found;
  },
});

const isInPlot = ({ scene, box: [x, y, w, h] }) => {
  const [left, top, side] = plot.window, u = Math.max(0, x + w / 2) - left, v = Math.max(0, y + h / 2) - top;
  return scene === plot.scene && u >= 0 && u < side && v >= 0 && v < side;
};
const isCounted = (one) => one.kind <= MARKED;

function styleOf(one) {
  const isOptional = !isCounted(one) && !$("show-near").checked;
  if (one !== map.picked && (isOptional || (hiddenLabels.has(one.label) && !plot))) return null;
  const isFaint = one.kind === REJECTED || (plot && !isInPlot(one));
  return { colour: isFaint ? "#9aa0a6" : colours.get(one.label) ?? "#fff", width: one.kind === MARKED ? 3 : 1.5, dashed: !isCounted(one) };
}

const map = new ObjectMap($("map"), styleOf, pick, (outlined) => (loadOutlines(outlined), prepare()));

async function request(path, body) {
  const response = await fetch(path, body && { method: "POST", body: JSON.stringify(body) })
    .catch(() => { throw Error("the server does not answer; start `skytally review` again"); });
  const content = await response.json();
  if (!response.ok) throw Error(content.error);
  return content;
}

function complain(text) {
  Object.assign($("error"), { textContent: text ?? "", hidden: !text });
}

// One at a time, so that each answer is a change to the state that the page has.
let syncing = Promise.resolve();
const sync = () => (syncing = syncing.catch(() => {}).then(async () => show(await request(`/state?since=${state.token}`))));

// While one action is on its way, what the next would apply to has not been seen.
async function act(path, body = {}) {
  if (isActing) return;
  const asked = [doubt, plot?.index];
  document.body.classList.toggle("acting", (isActing = true));
  try {
    const answer = await request(path, { action: crypto.randomUUID(), ...body });
    complain();
    await sync();
    // A key that bounces must not answer the next question.
    if (doubt !== asked[0] || plot?.index !== asked[1]) await new Promise((done) => setTimeout(done, UNSEEN_MS));
    return answer;
  } catch (error) {
    complain(`Not done: ${error.message}`);
    await sync().catch(() => {});
  } finally {
    document.body.classList.toggle("acting", (isActing = false));
  }
}

// These decide nothing, and so need not wait for an action.
async function start(path, body = {}) {
  $("status").textContent = "Starting";
  await request(path, body).then(() => complain(), (error) => complain(`Not done: ${error.message}`));
  await sync().catch(() => {});
  showStatus();
}

function show(next) {
  if (next.token === state.token) return;
  const earlier = new Map(next.isWhole ? objects : []);
  if (next.isWhole) objects.clear();
  for (const id of next.removed) objects.delete(id);
  for (const [id, scene, label, score, box, kind] of next.rows) {
    objects.set(id, Object.assign(earlier.get(id) ?? objects.get(id) ?? {}, { id, scene, label, score, box, kind, rings: undefined }));
  }
  state = next;
  colours = new Map(state.colours);
  showLabels();
  showObjects();
  showStatus();
  showDoubt();
  showAudit();
}

function showLabels() {
  if (String([...$("labels").children].map(({ value }) => value)) === String([...colours.keys()])) return;
  $("labels").replaceChildren(...[...colours.keys()].map((value) => element("option", { value })));
  $("class").value ||= [...colours.keys()][0] ?? "";
}

function showObjects() {
  const counted = [...objects.values()].filter(isCounted), number = map.image.number;
  map.objects = [...objects.values()].filter((one) => one.scene === number);
  const here = [SCENES[number].sheets > 1 ? "This scene" : "This image", countLabels(map.objects.filter(isCounted))];
  showCounts(colours, SCENES.length > 1 ? [here, ["All images", countLabels(counted)]] : [here], () => map.draw());
  const zones = (state.zones ?? []).map(([name, counts]) => element("tr", {}, element("td", {}, name), ...counts.map((count) => numberCell(count ?? "-"))));
  const head = element("tr", {}, element("th", {}, "Zone"), ...[...colours.keys()].map((label) => numberCell(label, "th")));
  $("zones").replaceChildren(...(zones.length ? [head, ...zones] : []));
  map.frames = [
    ...map.image.zones.map((rings) => ({ box: [0, 0], rings, colour: "#ffffff", width: 1.5 })),
    ...(state.waiting ?? []).filter(([scene]) => scene === number).map(([, ...box]) => ({ box, colour: "#9aa0a6", width: 1, dashed: true })),
    ...(plot?.scene === number ? [{ box: plot.window, colour: "#00e5ff", width: 3 }] : []),
  ];
  pick(objects.get(map.picked?.id));
}

function showStatus() {
  Object.assign($("undo"), { disabled: !state.last, title: state.last?.text ?? "" });
  $("last").textContent = state.last ? `Last: ${state.last.text}` : "";
  $("learn").disabled = !state.canLearn || Boolean(state.busy);
  $("status").textContent = state.busy || (state.isSaved ? "All files are up to date" : "Marks are on disk; the files will follow");
  Object.assign($("trouble"), { textContent: state.trouble ?? "", hidden: !state.trouble });
  $("trial").hidden = !state.waiting.length;
  const time = state.seconds === null ? "Timing one now" : `They will take about ${Math.max(1, Math.round(state.seconds / 60))} min`;
  $("trial-text").textContent = `${state.waiting.length} tiles are not searched yet, so the counts are partial. ${time}.`;
  $("rest").disabled = Boolean(state.busy);
}

function showScene(number) {
  $("image").value = number;
  map.show(scenes[number], []);
  showObjects();
}

function goTo(scene, box, room, closest) {
  if (scene !== map.image.number) showScene(scene);
  map.fit(box, room, closest);
}

let shownInCard;
function pick(one) {
  map.picked = one;
  $("card").hidden = !one;
  $("hint").hidden = Boolean(one);
  // The field is left alone while it shows the same object, since a person may be typing in it.
  const key = one && `${one.id} ${one.label}`;
  if (key !== shownInCard && one) $("label").value = one.label;
  shownInCard = key;
  if (one) {
    $("crop").replaceChildren(crop(one, scenes[one.scene], colours.get(one.label) ?? "#fff", () => goTo(one.scene, one.box, 5, 5)));
    $("id").textContent = one.id;
    $("kind").textContent = ["counted", "marked by a person", "near miss, not counted", "rejected"][one.kind] + (one.kind % 2 ? "" : `, ${one.score.toFixed(2)}`);
  }
  map.draw();
}

async function loadOutlines(outlined) {
  const missing = outlined.filter((one) => !one.rings && !outlineWanted.has(one));
  if (!missing.length) return;
  missing.forEach((one) => outlineWanted.add(one));
  const rings = await request("/outlines", { ids: missing.map(({ id }) => id) }).catch(() => null);
  missing.forEach((one) => outlineWanted.delete(one));
  if (!rings) return;
  missing.forEach((one, index) => (one.rings = rings[index] ?? [boxRing(one.box)]));
  pick(map.picked);
}

const inView = () => ({ scene: map.image.number, where: map.centre });
let prepared;
function prepare() {
  const key = JSON.stringify(inView());
  if (key !== prepared) request("/prepare", inView()).catch(() => {});
  prepared = key;
}

function showDoubt() {
  const next = tab === "doubtful" ? state.doubts.map((id) => objects.get(id)) : [];
  // The mask on show stays until it is decided, though a more doubtful one may turn up.
  const isOpen = (one) => one && objects.get(one.id) === one && one.kind % 2 === 0 && !skipped.has(one.id);
  const earlier = doubt;
  doubt = tab === "doubtful" ? [doubt, ...next].find(isOpen) : undefined;
  $("question").textContent = doubt ? `Is this one whole ${doubt.label}?` : skipped.size ? "The most doubtful ones are skipped. Reload to see them again." : "No doubtful mask is left.";
  if (doubt && doubt !== earlier) (goTo(doubt.scene, doubt.box, 5, 5), pick(doubt));
}

function showAudit() {
  const { audit } = state, earlier = plot;
  plot = (tab === "audit" && audit?.next) || undefined;
  $("drawing").hidden = Boolean(plot);
  $("checking").hidden = !plot;
  $("draw").textContent = audit ? "Go on" : "Draw plots";
  $("progress").textContent = audit ? `${audit.checked} of ${audit.wanted} plots checked, of ${audit.plots} in all.` : "The counts are unchecked.";
  $("estimates").replaceChildren(...(audit?.estimates ?? []).map((text) => element("li", {}, text)));
  $("narrowing").replaceChildren(...(audit?.histories ?? []).map(narrowing));
  if (plot) $("in-plot").textContent = `Counted here: ${[...countLabels(plotObjects())].map(([label, count]) => `${count} ${label}`).join(", ") || "nothing"}.`;
  if (plot?.index === earlier?.index) return;
  if (plot) goTo(plot.scene, plot.window, PLOT_ROOM);
  map.picked = undefined;
  showObjects();
}

const plotObjects = () => [...objects.values()].filter((one) => isCounted(one) && isInPlot(one));

// The interval after each plot, as a band.
function narrowing({ label, steps, more }) {
  const width = 300, height = 70, canvas = element("canvas", { width, height }), pen = canvas.getContext("2d");
  const low = Math.min(...steps.map((step) => step[2])), high = Math.max(low + 1, ...steps.map((step) => step[3]));
  const first = steps[0][0], last = Math.max(first + 1, steps.at(-1)[0]);
  const to = (plots, count) => pen.lineTo(((plots - first) / (last - first)) * width, 2 + ((high - count) / (high - low)) * (height - 4));
  Object.assign(pen, { fillStyle: "#1a5fc455", strokeStyle: "#1a73e8", lineWidth: 2 });
  steps.forEach(([plots, , end]) => to(plots, end));
  steps.toReversed().forEach(([plots, , , end]) => to(plots, end));
  pen.fill();
  pen.beginPath();
  steps.forEach(([plots, estimate]) => to(plots, estimate));
  pen.stroke();
  const needs = more === null ? "would take more plots than can be drawn" : more ? `takes about ${more} more plots` : "is reached";
  return element("div", {}, canvas, element("p", { className: "quiet" }, `${label}, from plot ${first} to ${steps.at(-1)[0]}, on a scale of ${low} to ${high}. Within ${state.audit.percent}% ${needs}.`));
}

function openTab(name) {
  tab = name;
  for (const other of ["correct", "doubtful", "audit"]) {
    $(`${other}-tab`).ariaSelected = other === name;
    $(other).hidden = other !== name;
  }
  showDoubt();
  showAudit();
}

const decide = (label) => map.picked && act("/decide", { id: map.picked.id, seen: [map.picked.label, map.picked.kind], label });

async function add(where) {
  const answer = await act("/add", { scene: map.image.number, where, label: $("class").value });
  if (answer) pick(objects.get(answer.id));
}

function setAdding(on) {
  $("add").ariaPressed = isAdding = on;
  $("map").classList.toggle("adding", on);
}

const actions = {
  accept: () => decide(map.picked?.label),
  reject: () => decide(null),
  relabel: () => decide($("label").value),
  undo: () => state.last && act("/undo", { id: state.last.id }),
  add: () => setAdding(!isAdding),
  skip: () => doubt && (skipped.add(doubt.id), showDoubt()),
  learn: () => start("/learn", inView()),
  rest: () => start("/rest"),
  export: () => start("/export", { formats: $("format").value }),
  draw: () => act("/draw", { more: Number($("plots").value) }),
  check: () => plot && act("/check", { index: plot.index, seen: plotObjects().map(({ id, label }) => [id, label]) }),
};
for (const [id, action] of Object.entries(actions)) {
  // The second click of a double one would fall on whatever the first brought up.
  $(id).onclick = ({ detail }) => (detail > 1 || action(), $(id).blur());
}
for (const name of ["correct", "doubtful", "audit"]) $(`${name}-tab`).onclick = ({ target }) => (openTab(name), target.blur());
$("show-near").onchange = ({ target }) => (map.draw(), target.blur());
$("percent").onchange = ({ target }) => start("/aim", { percent: Number(target.value) });

const KEYS = { a: "accept", r: "reject", delete: "reject", u: "undo", n: "add", s: "skip", enter: "check" };
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.repeat) return;
  if (event.key === "Escape") return (event.target.blur(), setAdding(false), pick());
  if (event.target === $("label") && event.key === "Enter") return (actions.relabel(), event.target.blur());
  if (event.target.matches("input, select, button") && (event.target.tagName !== "BUTTON" || event.key === "Enter")) return;
  if (event.key.toLowerCase() === "l" && map.picked) return (event.preventDefault(), $("label").focus(), $("label").select());
  actions[KEYS[event.key.toLowerCase()]]?.();
});

// To add, the pointer is taken before the map can pan with it.
let lastAdd = { time: -Infinity };
$("map").addEventListener("pointerdown", (down) => {
  document.activeElement.blur();
  if (!(isAdding || down.shiftKey) || down.button) return;
  down.stopPropagation();
  down.preventDefault();
  const frame = $("map").getBoundingClientRect(), band = $("band"), ends = new AbortController();
  const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  addEventListener("pointermove", ({ clientX, clientY }) => {
    band.hidden = false;
    band.style.cssText = `left:${Math.min(clientX, down.clientX) - frame.left}px;top:${Math.min(clientY, down.clientY) - frame.top}px;`
      + `width:${Math.abs(clientX - down.clientX)}px;height:${Math.abs(clientY - down.clientY)}px`;
  }, { signal: ends.signal });
  addEventListener("pointerup", (up) => {
    ends.abort();
    band.hidden = true;
    const [[x0, y0], [x1, y1]] = [down, up].map((event) => map.pixelAt(event));
    const isRepeat = up.timeStamp - lastAdd.time < DOUBLE_CLICK_MS && distance(up, lastAdd.up) < DRAG_PIXELS;
    lastAdd = { time: up.timeStamp, up };
    if (isRepeat) return;
    if (isActing) return complain("Not done: the last action was still under way; click again");
    add(distance(up, down) < DRAG_PIXELS ? [x0, y0] : [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)]);
  }, { signal: ends.signal });
}, true);

let locating;
$("map").addEventListener("pointermove", (event) => {
  const [x, y] = map.pixelAt(event).map(Math.floor);
  clearTimeout(locating);
  locating = setTimeout(() => request(`/where/${map.image.number}?x=${x}&y=${y}`).then(({ text }) => ($("where").textContent = text), () => {}), 80);
}, true);

$("failures").append(...SCENES.flatMap((scene, number) => [
  ...scene.failures.map((text) => element("li", {}, text)),
  ...scene.gaps.map((box) => element("li", {}, element("button", { onclick: () => goTo(number, box, 1.5) }, `${scene.name}: the tile at ${box[0]}, ${box[1]} failed`))),
]));
$("failed").hidden = !$("failures").children.length;
setUpTools(map, scenes, showScene);
showScene(scenes.findIndex(Boolean));
(async function poll(wasLost) {
  const isLost = await sync().then(() => (wasLost && complain(), false), (error) => (complain(error.message), true));
  setTimeout(poll, state.busy ? POLL_MS / 4 : POLL_MS, isLost);
})();
