// A form that is filled in again after signing in could be taken for one that had been sent.
export function sayNotSent(form) {
  const words = "Your session had ended, so this was not sent. Check it, and send it again.";
  form.prepend(Object.assign(document.createElement("p"), { className: "rule", role: "status", textContent: words }));
}
