// Brings back what was typed in a form that was sent after its session had ended. Signing in leads here with `resume`.
import { sayNotSent } from "./not-sent.js";

const isResumed = new URLSearchParams(location.search).has("resume");
for (const form of document.querySelectorAll("main form[method=post]")) {
  const key = new URL(form.action).pathname;
  const typed = isResumed && JSON.parse(sessionStorage.getItem(key));
  sessionStorage.removeItem(key);
  for (const control of typed ? form.querySelectorAll("[name]:not([type=hidden])") : []) {
    if (control.type === "radio") control.checked = control.value === typed[control.name];
    else control.value = typed[control.name] ?? "";
  }
  if (typed) sayNotSent(form);
  form.addEventListener("submit", () => sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(new FormData(form)))));
}
