// Drift takes a moment to measure, so a page comes first, with a link that this replaces.
const place = document.querySelector("[data-embed]");
const response = place && (await fetch(place.dataset.embed, { redirect: "error" }).catch(() => null));
if (response?.ok) {
  place.innerHTML = await response.text();
  // The page's marks were drawn from an earlier measurement.
  const fresh = place.querySelector("template")?.content.firstElementChild;
  for (const marks of document.querySelectorAll(`[data-marks="${fresh?.dataset.marks}"]`)) {
    marks.replaceWith(fresh.cloneNode(true));
  }
}
