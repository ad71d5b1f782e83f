// Sends the form without leaving the page, so that it shows progress, and a failure loses none of the chosen files.
const form = document.getElementById("upload");
const progress = document.getElementById("progress");
const failure = document.getElementById("failure");
const cancelForm = progress.querySelector("form");
const RETRY_MILLISECONDS = 2000;

function show(stage, share) {
  const heading = progress.querySelector("h2");
  const words = stage[0].toUpperCase() + stage.slice(1);
  // A screen reader would announce the same words again.
  if (heading.textContent !== words) heading.textContent = words;
  if (share !== undefined) progress.querySelector("progress").value = share;
}

function fail(detail) {
  failure.querySelector("p").textContent = detail;
  progress.hidden = true;
  failure.hidden = false;
  failure.focus();
  if (form) {
    form.querySelector("button").disabled = false;
    history.replaceState(null, "", "/upload");
  }
}

async function follow(id) {
  cancelForm.action = `/jobs/${id}/cancel`;
  cancelForm.hidden = false;
  for (;;) {
    const response = await fetch(`/v1/jobs/${id}?wait=0.5`).catch(() => null);
    const job = await response?.json().catch(() => null);
    if (!job || response.status >= 500) {
      show("waiting for the server to answer");
      await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
    } else if (!response.ok || job.status === "succeeded") {
      // The job's page leads on to the report, or to signing in again.
      return location.replace(`/jobs/${id}`);
    } else if (job.finished_at) {
      return fail(job.error?.detail ?? "The job was cancelled.");
    } else {
      show(job.stage ?? "waiting for a worker", job.progress);
    }
  }
}

form?.addEventListener("submit", (event) => {
  event.preventDefault();
  // Unlike fetch, XMLHttpRequest tells how much has been sent.
  const request = new XMLHttpRequest();
  request.open("POST", form.action);
  request.responseType = "json";
  request.upload.onprogress = (sent) => show("uploading", sent.loaded / sent.total);
  request.onerror = () =>
    fail("The upload broke off. Check the connection and the files’ sizes. Choose again any file that has changed.");
  request.onload = () => {
    if (request.status === 401) return fail("Your session has ended. Load this page again to sign in.");
    if (request.status !== 202) return fail(request.response?.detail ?? `The server answered ${request.status}.`);
    history.replaceState(null, "", `/jobs/${request.response.id}`);
    follow(request.response.id);
  };
  request.send(new FormData(form));
  failure.hidden = cancelForm.hidden = form.querySelector("button").disabled = true;
  progress.hidden = false;
  show("uploading", 0);
  progress.focus();
});

if (progress.dataset.job) follow(progress.dataset.job);
