// Keeps current the part of a page that has `data-live`: the address of a page with the same part, under the same id.
const PAUSE_MILLISECONDS = { job: 700, list: 2500 };

let [isBehind, wasTypedIn] = [false, false];
addEventListener("input", () => (wasTypedIn = true));

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

export async function fetchPage(address) {
  const response = await fetch(address).catch(() => null);
  const text = response?.ok && (await response.text().catch(() => null));
  return { status: response?.status, page: text ? new DOMParser().parseFromString(text, "text/html") : null };
}

export function warn(words) {
  const note = document.getElementById("stale");
  if (note.textContent !== words) note.textContent = words;
  note.className = words && "rule";
}

// Changes only what differs, so that the focus, a selection and a screen reader's place survive.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!old.attributes || old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((node, index) => (olds[index] ? morph(olds[index], node) : old.append(node)));
  olds.slice(freshes.length).forEach((node) => node.remove());
}

export async function keepCurrent(part) {
  while (part.dataset.live) {
    const { status, page } = await fetchPage(part.dataset.live);
    const fresh = page?.getElementById(part.id);
    if (fresh) {
      const focused = document.activeElement;
      const links = [...part.querySelectorAll("td a[href], th a[href]")].map((link) => link.getAttribute("href"));
      const hasLeft = (href) => /\/jobs\/\w+$/.test(href) && !fresh.querySelector(`a[href="${href}"]`);
      // A job that succeeds leaves this list, and what it made belongs in the rest of the page.
      isBehind ||= part.id === "open-jobs" && links.some(hasLeft);
      if (isBehind && !wasTypedIn) return location.reload();
      morph(part, fresh);
      if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
      warn(isBehind ? "A job has finished. Load this page again to see what it made." : "");
    } else if (status === 401) {
      warn("Your session has ended, so this may be out of date. Sign in again in another tab, or load this page again.");
    } else {
      warn("The server is not answering, so this may be out of date. Trying again.");
    }
    if (part.dataset.live) await pause(fresh && part.id === "job" ? PAUSE_MILLISECONDS.job : PAUSE_MILLISECONDS.list);
    while (document.hidden && part.id !== "job") await pause(PAUSE_MILLISECONDS.job);
  }
}

// Once a job has ended, its page has the results or leads on to the report.
const part = document.querySelector("[data-live]");
if (part) {
  pause(PAUSE_MILLISECONDS.job)
    .then(() => keepCurrent(part))
    .then(() => part.dataset.page && location.replace(part.dataset.page));
}
