"use strict";
// Keeps the page's regions up to date, and sends its forms.

const token = new URLSearchParams(location.search).get("token");
const connection = document.getElementById("connection");
const dialog = document.getElementById("comment");
const outcome = document.getElementById("outcome");
const title = document.title;
let stream = null, retry = null, commented = null;

// Changes only what differs, so that focus, typed text, scrolling and open parts stay as they are.
function update(parent, wanted) {
  const key = (node) => node.nodeName + (node.dataset?.key ?? node.id ?? "");
  const unused = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    if (!unused.has(key(node))) unused.set(key(node), []);
    unused.get(key(node)).push(node);
  }
  const children = [...wanted.childNodes].map((fresh) => {
    const old = unused.get(key(fresh))?.pop();
    if (old && !old.isEqualNode(fresh)) updateNode(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  // An element that is moved loses its focus and its scrolling, so the text is placed around them.
  let previous = null;
  for (const node of children) {
    let next = previous ? previous.nextSibling : parent.firstChild;
    while (node.tagName && next && !next.tagName) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (node !== next) parent.insertBefore(node, next);
    previous = node;
  }
}

function updateNode(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (["open", "aria-busy"].includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  update(old, fresh);
}

function showRegions(regions) {
  for (const [name, html] of Object.entries(regions)) {
    const template = Object.assign(document.createElement("template"), { innerHTML: html });
    const focused = document.activeElement;
    update(document.querySelector(`[data-region=${name}]`), template.content);
    if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  }
  const needs = Number(document.getElementById("plan-state").dataset.needs);
  document.title = needs ? `(${needs}) ${title}` : title;
}

function showConnection(text, isLost) {
  if (connection.textContent !== text) connection.textContent = text;
  connection.classList.toggle("lost", isLost);
}

// While the server is away anything may listen on its port, a lane too, and must not get the token.
async function serverIsOurs() {
  const bytes = (text) => new TextEncoder().encode(text);
  const hex = (data) => [...new Uint8Array(data)].map((n) => n.toString(16).padStart(2, "0")).join("");
  const challenge = crypto.randomUUID();
  const digest = hex(await crypto.subtle.digest("SHA-256", bytes(token)));
  const method = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", bytes(digest), method, false, ["sign"]);
  const proof = await crypto.subtle.sign(method, key, bytes(`${document.body.dataset.port} ${challenge}`));
  const options = { referrerPolicy: "no-referrer", signal: AbortSignal.timeout(5000) };
  const answer = await fetch(`/?challenge=${challenge}`, options).catch(() => null);
  return (answer?.headers.get("Swarmlead-Proof") ?? "").split(" ").includes(hex(proof));
}

function disconnect() {
  clearTimeout(retry);
  stream?.close();
  stream = null;
}

function connectLater() {
  disconnect();
  showConnection("Not connected. Run `swarmlead web` again.", true);
  retry = setTimeout(connect, 500);
}

async function connect() {
  const isOurs = await serverIsOurs();
  disconnect();
  // A browser allows six connections to one server, so a tab that is out of sight holds none.
  if (document.hidden) return;
  if (!isOurs) return connectLater();
  stream = new EventSource(location.pathname + location.search);
  stream.onerror = connectLater;
  stream.addEventListener("problem", (event) => showConnection(JSON.parse(event.data), true));
  stream.onmessage = (event) => {
    showRegions(JSON.parse(event.data));
    showConnection("Live", false);
  };
}

function showOutcome(text, isError) {
  outcome.hidden = false;
  outcome.firstChild.textContent = text;
  outcome.classList.toggle("error", isError);
}

async function send(action) {
  const away = { is_done: false, said: "The server does not answer. Run `swarmlead web` again." };
  if (!(await serverIsOurs())) return away;
  const request = { method: "POST", body: JSON.stringify(action) };
  const answer = await fetch(`/actions?token=${token}`, request).catch(() => null);
  if (!answer) return away;
  const isJson = answer.headers.get("Content-Type") === "application/json";
  return isJson ? answer.json() : { is_done: false, said: await answer.text() };
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, button = event.submitter, isComment = dialog.contains(form);
  if (form.ariaBusy || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  const about = isComment ? commented : { subject: form.dataset.subject };
  form.ariaBusy = "true";
  showOutcome("Working…", false);
  const { is_done, said } = await send({ name: button.value, text: form.text?.value ?? "", ...about });
  form.ariaBusy = null;
  showOutcome(said, !is_done);
  if (isComment) dialog.querySelector(".error").textContent = is_done ? "" : said;
  if (is_done && !button.formNoValidate) form.reset();
  if (is_done && isComment) dialog.close();
});

function beginComment(button) {
  const file = button.closest(".file"), row = button.parentElement;
  const place = {
    path: file.dataset.path,
    line: Number(button.textContent),
    is_removed: row.classList.contains("removed"),
    code: row.lastChild.textContent,
  };
  commented = { subject: file.dataset.task, place };
  document.getElementById("comment-place").textContent = `${place.path}, line ${place.line}`;
  document.getElementById("comment-code").textContent = place.code;
  dialog.querySelector(".error").textContent = "";
  dialog.showModal();
}

document.addEventListener("click", (event) => {
  const target = event.target, link = target.closest("a[href^='/']");
  if (link && connection.classList.contains("lost") && !stream) event.preventDefault();
  else if (target.matches(".row > button")) beginComment(target);
  else if (target.matches("dialog [data-close]")) dialog.close();
  else if (target.matches("#outcome [data-close]")) outcome.hidden = true;
});

document.addEventListener("keydown", (event) => {
  const target = event.target, step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && target.matches("textarea")) {
    target.form.requestSubmit(target.form.querySelector(".main"));
  } else if (step && target.matches(".row > button")) {
    const lines = [...document.querySelectorAll(".row > button")];
    lines[lines.indexOf(target) + step]?.focus();
    event.preventDefault();
  }
});

document.addEventListener("visibilitychange", () => (document.hidden ? disconnect() : connect()));
connect();

// In a wide graph, the work that is under way would be out of sight.
const firstOpen = document.querySelector(".node:not(.done, .skipped)");
if (firstOpen) firstOpen.closest(".graph").scrollLeft = firstOpen.offsetLeft - 80;
