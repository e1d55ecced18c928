"use strict";
// The daemon makes each page whole, with users' text escaped. This fetches it again, and applies what differs.
const REFRESH_MILLISECONDS = 1000, HIDDEN_MILLISECONDS = 10000, TIMEOUT_MILLISECONDS = 8000;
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

// Nodes that stay the same are not touched, so a selection, the focus and half-typed notes all survive.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const {name, value} of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const kind = node => node.id || node.nodeName;
  const unused = [...old.childNodes];
  const children = [...fresh.childNodes].map(child => {
    const place = unused.findIndex(node => kind(node) === kind(child));
    if (place < 0) return child;
    const [kept] = unused.splice(place, 1);
    update(kept, child);
    return kept;
  });
  for (const node of unused) node.remove();
  children.forEach((child, place) => {
    if (old.childNodes[place] !== child) old.insertBefore(child, old.childNodes[place] ?? null);
  });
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
  if (main) {
    localize(main);
    update(document.querySelector("main"), main);
    answered = Date.now() / 1000;
  }
  // A page that kept its last green state would pass for a healthy machine.
  document.title = main ? fresh.title : "No answer from the daemon";
  document.body.className = main ? "" : "offline";
  byId("offline").hidden = Boolean(main);
  if (!main) byId("offline").textContent = `No answer from the daemon. What is shown is from ${localTime(answered)}.`;
  timer = setTimeout(refresh, document.hidden ? HIDDEN_MILLISECONDS : REFRESH_MILLISECONDS);
}

function answer(text, ok) {
  Object.assign(byId("answer"), {textContent: text, className: ok ? "" : "failed", hidden: false});
}

async function signIn(token) {
  const response = await fetch("sign-in", {method: "POST", headers: authorization(token)});
  if (response.ok) sessionStorage.setItem("token", token);
  return response;
}

document.addEventListener("submit", async event => {
  event.preventDefault();
  const form = event.target, fields = Object.fromEntries(new FormData(form));
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  answer("Working…", true);
  try {
    const body = JSON.stringify({...JSON.parse(form.dataset.send), ...fields});
    const response = await (form.id === "sign-in" ? signIn(fields.token.trim())
      : fetch(form.dataset.path, {method: "POST", headers: authorization(), body}));
    answer(await response.text(), response.ok);
  } catch {
    answer("That did not reach the daemon, or its answer was lost.", false);
  }
  refresh();
});

document.addEventListener("click", event => {
  byId("answer").hidden = true;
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
    history.replaceState(null, "", filter.value ? `?${new URLSearchParams({match: filter.value})}` : ".");
    refresh();
  });
}

// A link may bring the token after a "#", which a browser sends to no server.
const linked = new URLSearchParams(location.hash.slice(1)).get("token");
if (linked) history.replaceState(null, "", location.pathname + location.search);
localize(document);
(linked ? signIn(linked) : Promise.resolve()).finally(refresh);
