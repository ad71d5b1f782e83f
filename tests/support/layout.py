"""A script for a browser, which lists the text that is clipped or overlaps in the pictures on a page."""

LAYOUT_FAULTS = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
  const box = element => element.getBoundingClientRect();
  const within = (a, b) =>
    a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  const overlaps = elements => elements.flatMap((one, index) => elements.slice(0, index)
    .filter(other => meet(box(one), box(other))).map(other => `${one.textContent} overlaps ${other.textContent}`));
  const frames = "[data-node], [data-leaf]", texts = [...svg.querySelectorAll("text")];
  const frameOf = text => text.closest(frames)?.querySelector("rect") ?? svg;
  const clipped = texts.filter(text => !within(box(text), box(frameOf(text))) || !within(box(text), box(svg)));
  const groups = [...svg.querySelectorAll(frames)];
  return [...clipped.map(text => `${text.textContent} is clipped`), ...overlaps(groups.length ? groups : texts)];
})"""
