// Sends a form's files without leaving the page, so that it shows progress, and nothing that goes wrong empties it.
import { fetchPage, keepCurrent, pause, warn } from "./live.js";

const ROOT = new URL("..", import.meta.url).pathname;
const [form, sending, failure, job] = ["upload", "sending", "failure", "job"].map((id) => document.getElementById(id));
const [sendButton, stopButton] = [form, sending].map((part) => part.querySelector("button"));
const token = form.elements.token;
const LOOKS_FOR_A_LOST_JOB = 3;

// What the fields held before a choice, which is about the files that were there when it was made.
const beforeChoices = new Map();

const askBeforeLeaving = (event) => event.preventDefault();

// The token is the idempotency key: the same form, sent again, gets the job that it made the first time.
function renewToken() {
  token.value = crypto.getRandomValues(new Uint32Array(4)).join("_");
}

function checkSize(input) {
  const file = input.files[0];
  const words = file?.size > Number(input.dataset.mostBytes) ? `${file.name} is past the limit of ${input.dataset.limit}.` : "";
  const hint = document.getElementById(input.getAttribute("aria-describedby"));
  input.setCustomValidity(words);
  input.ariaInvalid = words ? "true" : null;
  hint.querySelector(".too-large")?.remove();
  if (words) hint.prepend(Object.assign(document.createElement("strong"), { className: "too-large", textContent: words }));
}

function showSending(stage, canStop) {
  sending.querySelector("h2").textContent = stage;
  sending.querySelector("progress").removeAttribute("value");
  stopButton.hidden = !canStop;
  sending.hidden = false;
}

function fail(heading, words, { mayHaveArrived = false } = {}) {
  const [message, link] = failure.querySelectorAll("p");
  failure.querySelector("h2").textContent = heading;
  message.textContent = words;
  link.hidden = !mayHaveArrived;
  sending.hidden = true;
  failure.hidden = sendButton.disabled = false;
  failure.focus();
}

async function follow(id) {
  renewToken();
  history.replaceState(null, "", `${ROOT}jobs/${id}`);
  sending.hidden = true;
  job.dataset.live = `${ROOT}jobs/${id}?part=true`;
  job.focus();
  await keepCurrent(job);
  if (job.dataset.status === "succeeded") return location.replace(job.dataset.page);
  history.replaceState(null, "", form.action);
  sendButton.disabled = false;
  job.querySelector("[role=alert]").focus();
}

async function jobMadeBy(sentToken, looks) {
  for (let look = 0; look < looks; look++) {
    if (look) await pause(1000);
    const reply = fetch(`${ROOT}sent-job?token=${sentToken}`, { signal: AbortSignal.timeout(5000) });
    const found = await reply.then((response) => response.json()).catch(() => null);
    if (found?.id) return found.id;
  }
}

// A browser refuses to read a file that has changed since it was chosen.
async function changedFile() {
  for (const file of new FormData(form).values()) {
    if (file.size && !(await file.slice(0, 1).arrayBuffer().catch(() => null))) return file.name;
  }
}

async function conclude(request, sentToken, wasStopped) {
  if (request.status === 202 && request.response?.id) return follow(request.response.id);
  // A server's error, or a proxy's, may have come after the job was stored. A refusal may be of a second sending.
  const wasRefused = request.status >= 400 && request.status < 500 && request.status !== 408;
  showSending("Checking whether the upload arrived", false);
  const isAnotherForm = request.response?.code === "idempotency_key_reused";
  const id = !isAnotherForm && (await jobMadeBy(sentToken, wasRefused || wasStopped ? 1 : LOOKS_FOR_A_LOST_JOB));
  const detail = request.response?.detail;
  const changed = !id && !request.status && (await changedFile());
  if (isAnotherForm) renewToken();
  if (id) follow(id);
  else if (wasStopped) fail("The upload was stopped", "The form is as you left it.");
  else if (changed) fail("✗ Nothing was sent", `${changed} has changed or moved since you chose it. Choose it again.`);
  else if (request.status === 401) {
    fail("✗ Your session has ended", "Sign in again in a new tab, and then send this form.", { mayHaveArrived: true });
  } else if (wasRefused) fail("✗ The upload was refused", detail ?? `The server answered ${request.status}.`);
  else {
    const advice = "Send the form again as it is: that cannot start a second job. Choose again any file that has changed.";
    fail("? It is not known whether the upload arrived", `${detail ?? "No answer came."} ${advice}`, { mayHaveArrived: true });
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  // Unlike fetch, XMLHttpRequest tells how much has been sent.
  const request = new XMLHttpRequest();
  const sentToken = token.value;
  let wasStopped = false;
  request.open("POST", form.action);
  request.responseType = "json";
  request.upload.onprogress = (sent) => (sending.querySelector("progress").value = sent.loaded / sent.total);
  request.upload.onload = () => showSending("Storing the files", false);
  request.onabort = () => (wasStopped = true);
  request.onloadend = () => {
    removeEventListener("beforeunload", askBeforeLeaving);
    conclude(request, sentToken, wasStopped);
  };
  stopButton.onclick = () => request.abort();
  addEventListener("beforeunload", askBeforeLeaving);
  request.send(new FormData(form));
  failure.hidden = sendButton.disabled = true;
  job.replaceChildren();
  showSending("Uploading", true);
  sending.focus();
});

async function cancel(cancelForm) {
  const response = await fetch(cancelForm.action, { method: "POST", redirect: "manual" }).catch(() => null);
  if (response?.type !== "opaqueredirect") warn("The job could not be cancelled.");
}

// The server works the choice into the form's present values. The files stay, so it can be sent at once.
async function choose(choiceForm) {
  const query = new URLSearchParams(new FormData(choiceForm));
  const typed = [...new FormData(form)].filter(([name, value]) => typeof value === "string" && name !== token.name);
  for (const [name, value] of typed) query.set(name, value);
  const { page } = await fetchPage(`${form.action}?${query}`);
  if (!page) return warn("The choice could not be put in the form. Check any JSON in it, and that you are signed in.");
  warn("");
  for (const [name, before] of typed) {
    const chosen = (form.elements[name].value = page.getElementById(form.id).elements[name].value);
    if (chosen !== before) beforeChoices.set(name, { before: beforeChoices.get(name)?.before ?? before, chosen });
  }
  if (page.querySelector("details[open]")) form.querySelector("details").open = true;
  if (!sendButton.disabled) form.requestSubmit();
}

job.addEventListener("submit", (event) => {
  event.preventDefault();
  (event.target.id === "cancel" ? cancel : choose)(event.target);
});

form.addEventListener("input", (event) => {
  renewToken();
  if (event.target.type !== "file") return;
  checkSize(event.target);
  for (const [name, { before, chosen }] of beforeChoices) {
    if (form.elements[name].value === chosen) form.elements[name].value = before;
  }
  beforeChoices.clear();
});
form.querySelectorAll("[type=file]").forEach(checkSize);
