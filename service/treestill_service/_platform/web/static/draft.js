// Keeps what was typed in a row's form, so that Back, a reload or signing in again comes back to the same row.
// The pages are never cached, so the browser cannot do that itself. A draft lasts until its tab closes.
import { sayNotSent } from "./not-sent.js";

const form = document.querySelector("form[data-draft]");
const address = new URL(form.getAttribute("action"), location);
const id = new URLSearchParams(location.search).get("draft") ?? crypto.getRandomValues(new Uint32Array(2)).join("");
const key = `${address.pathname}${address.searchParams.has("paste") ? " paste" : ""} ${id}`;

function save() {
  sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(new FormData(form))));
}

function restore(draft) {
  for (const control of form.querySelectorAll("[name]:not(button)")) {
    const value = draft[control.name];
    if (control.type === "checkbox") control.checked = value !== undefined;
    else if (value === undefined) control.type === "hidden" && control.remove();
    else if (control.type !== "radio") control.value = value;
    if (control.selectedIndex === -1) control.add(new Option(`${JSON.parse(value)} (unseen)`, value, true, true));
  }
  document.querySelector("[data-until-changed]")?.remove();
}

// A page that answers a POST already shows the newest values.
const draft = form.dataset.draft === "GET" && sessionStorage.getItem(key);
if (draft) restore(JSON.parse(draft));
else if (form.dataset.draft === "POST") save();
if (draft && new URLSearchParams(location.search).has("resume")) sayNotSent(form);

// This also turns a POST's place in the history into a GET's, which needs no "resend the form?".
address.searchParams.set("draft", id);
history.replaceState(null, "", address);
form.setAttribute("action", address);
form.addEventListener("input", save);
form.addEventListener("submit", save);
form.addEventListener("input", () => {
  for (const note of document.querySelectorAll("[data-once-changed]")) note.hidden = false;
});
