"use strict";
// The daemon makes each page whole, with users' text escaped. This fetches it again, and applies what differs.
const REFRESH_MILLISECONDS = 1000, HIDDEN_MILLISECONDS = 10000, TIMEOUT_MILLISECONDS = 8000;
const ANSWER_MILLISECONDS = 5000, FAILURE_MILLISECONDS = 30000, MILLISECONDS_PER_LETTER = 60, REST_MILLISECONDS = 500;
// Which part of "2027-01-31 14:05:09" each style of time shows.
const TIME_STYLES = {full: [0, 19], minute: [0, 16], day: [0, 10], clock: [11, 19]};
const byId = id => document.getElementById(id);
const localTime = seconds => new Date(1000 * seconds).toLocaleString("sv");  // Swedish spells it as ISO 8601 does.

function authorization(token = sessionStorage.getItem("token")) {
  return token ? {Authorization: `Bearer ${token}`} : {};
}

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = localTime(time.dataset.unix).slice(...TIME_STYLES[time.dataset.style]);
  }
}

// What the script has added to a page, which the daemon's next version of it must not take away.
const answerBox = byId("answer"), OWN_ATTRIBUTES = ["aria-disabled", "tabindex"];

function kind(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  return node.id || [node.nodeName, node.classList[0], node.getAttribute("name")].join();
}

// Nodes that stay the same are not touched, so a selection and half-typed notes survive.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !OWN_ATTRIBUTES.includes(name)) old.removeAttribute(name);
  }
  for (const {name, value} of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const unused = [...old.childNodes].filter(node => node !== answerBox);
  const children = [...fresh.childNodes].map(child => {
    const place = unused.findIndex(node => kind(node) === kind(child));
    if (place < 0) return child;
    const [kept] = unused.splice(place, 1);
    update(kept, child);
    return kept;
  });
  for (const node of unused) node.remove();
  let next = old.firstChild;
  for (const child of children) {
    if (next === answerBox) next = next.nextSibling;
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

// Moving an element drops its focus. If the element has gone, the focus goes to the nearest thing around it.
function keepingFocus(change) {
  const around = [];
  for (let node = document.activeElement; node; node = node.parentElement) around.push(node);
  change();
  let target = around.find(node => node.isConnected);
  if (target === document.activeElement) return;
  if (target.matches("form div")) target = target.querySelector("button");
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({preventScroll: true});
}

let answered = Date.now() / 1000, timer, latest = 0;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  let fresh = null;
  try {
    const options = {headers: authorization(), signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS)};
    const response = await fetch(location.href, options);
    fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // No answer is shown below, like an answer that is not this page.
  }
  if (turn !== latest) return;
  const main = fresh?.getElementById("offline") && fresh.querySelector("main");
  // While the daemon starts, the last that was known stays in view, and with it whatever was being typed.
  const isCurrent = main && (byId("not-serving") || !fresh.getElementById("not-serving"));
  if (isCurrent) {
    localize(main);
    keepingFocus(() => update(document.querySelector("main"), main));
    showSpan();
    answered = Date.now() / 1000;
  }
  // A page that kept its last green state would pass for a healthy machine.
  document.title = main ? fresh.title : "No answer from the daemon";
  document.body.className = isCurrent ? "" : "offline";
  const cause = main ? fresh.querySelector("h1").textContent : document.title;
  const warning = isCurrent ? "" : `${cause}. What is shown is from ${localTime(answered)}.`;
  if (byId("offline").textContent !== warning) byId("offline").textContent = warning;
  timer = setTimeout(refresh, document.hidden ? HIDDEN_MILLISECONDS : REFRESH_MILLISECONDS);
}

let answerTimer;

// An answer is about one moment, so it goes when there has been time to read it.
function answer(text, ok = true) {
  clearTimeout(answerTimer);
  Object.assign(answerBox, {textContent: text.trim(), className: ok ? "" : "failed"});
  const milliseconds = (ok ? ANSWER_MILLISECONDS : FAILURE_MILLISECONDS) + MILLISECONDS_PER_LETTER * text.length;
  answerTimer = setTimeout(() => answerBox.replaceChildren(), milliseconds);
}

async function signIn(token) {
  const response = await fetch("sign-in", {method: "POST", headers: authorization(token)});
  if (response.ok) sessionStorage.setItem("token", token);
  return response;
}

const post = (path, fields) => fetch(path, {method: "POST", headers: authorization(), body: JSON.stringify(fields)});
const unixTime = input => new Date(input.value).getTime() / 1000;

// The daemon keeps the windows of a previewed lesson, so what is confirmed is what is learnt.
async function teach(fields) {
  const response = await post("preview", fields);
  if (!response.ok) return response;
  const {draft, text, warning} = await response.json();
  const agreed = confirm(`${text}\n\nTake this lesson?`)
    && (!warning || confirm(`${warning}\n\nWas the machine really healthy?`));
  return agreed ? post("accept", {draft, confirmed: true}) : null;
}

async function send(form) {
  const fields = {...JSON.parse(form.dataset.send), ...Object.fromEntries(new FormData(form))};
  for (const input of form.querySelectorAll("[type=datetime-local]")) fields[input.name] = unixTime(input);
  form.after(answerBox);
  answer("Working…");
  clearTimeout(answerTimer);
  try {
    const response = await (form.id === "sign-in" ? signIn(fields.token.trim())
      : form.dataset.path === "preview" ? teach(fields) : post(form.dataset.path, fields));
    answer(response ? await response.text() : "The lesson was not taken.", response?.ok);
    if (response?.ok) form.reset();
  } catch {
    answer("That did not reach the daemon, or its answer was lost.", false);
  }
  answerBox.scrollIntoView({block: "nearest"});
}

// A button turns into its own undoing, so it rests for a moment longer than it takes to press it twice.
document.addEventListener("submit", async event => {
  event.preventDefault();
  const form = event.target, button = form.querySelector("button");
  if (button.ariaDisabled || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  button.ariaDisabled = "true";
  await send(form);
  await refresh();
  setTimeout(() => { button.ariaDisabled = null; }, REST_MILLISECONDS);
});

// By the second click of a double click, something else may be under the pointer. And a held key repeats.
for (const type of ["mousedown", "click", "keydown"]) {
  document.addEventListener(type, event => {
    const isSecondClick = event.detail > 1 && document.querySelector("button[aria-disabled]");
    if (isSecondClick || (event.repeat && event.key === "Enter")) event.preventDefault();
  });
}

// The span of a lesson is in its form's two dates. Dragging across the trend sets them, and the trend shows them.
function showSpan() {
  const form = byId("span"), trend = document.querySelector("#trend figure");
  if (!form || !trend) return;
  for (const name of ["since", "until"]) {
    const share = (unixTime(form.elements[name]) - trend.dataset.start) / (trend.dataset.stop - trend.dataset.start);
    document.body.style.setProperty(`--${name}`, `${100 * Math.min(1, Math.max(0, share || 0))}%`);
  }
}

let draggedFrom = null;

function drag(event) {
  const form = byId("span"), trend = document.querySelector("#trend figure");
  const begins = event.type === "pointerdown" && event.target.closest("#trend .plot");
  if (!form || !trend || !(begins || (draggedFrom !== null && event.buttons))) {
    draggedFrom = null;
    return;
  }
  const box = trend.querySelector(".plot").getBoundingClientRect(), {start, stop} = trend.dataset;
  const time = Number(start) + (stop - start) * Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
  if (begins) draggedFrom = time;
  form.elements.since.value = localTime(Math.floor(Math.min(draggedFrom, time)));
  form.elements.until.value = localTime(Math.ceil(Math.max(draggedFrom, time)));
  showSpan();
}

for (const type of ["pointerdown", "pointermove"]) document.addEventListener(type, drag);
document.addEventListener("pointerup", () => { draggedFrom = null; });
document.addEventListener("input", showSpan);

document.addEventListener("click", event => {
  if (event.target.id === "sign-out") {
    sessionStorage.removeItem("token");
    refresh();
  }
});
document.addEventListener("visibilitychange", refresh);

const filter = byId("match");
if (filter) {
  filter.value = new URLSearchParams(location.search).get("match") ?? "";
  filter.addEventListener("input", () => {
    const address = new URL(location);
    address.searchParams.delete("page");
    address.searchParams.set("match", filter.value);
    history.replaceState(null, "", address);
    refresh();
  });
}

// A link may bring the token after a "#", which a browser sends to no server.
const linked = new URLSearchParams(location.hash.slice(1)).get("token");
if (linked) history.replaceState(null, "", location.pathname + location.search);
localize(document);
(linked ? signIn(linked) : Promise.resolve()).finally(refresh);
