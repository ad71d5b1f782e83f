"""Scripts for a browser, which list the faults of a page's layout."""

# Text that is clipped or overlaps in the pictures.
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

# What scrolls sideways, pictures that have shrunk too far to read, and short words that break in a table.
NARROW_FAULTS = r"""() => {
  const shown = selector => [...document.querySelectorAll(selector)].filter(one => one.checkVisibility());
  const scrolling = shown("figure, .scroll:not(:has(.confusion))")
    .filter(one => one.scrollWidth > one.clientWidth + 1).map(one => `${one.ariaLabel} scrolls`);
  const shrunk = shown("svg[width]").filter(svg => svg.clientWidth < 0.85 * svg.getAttribute("width"));
  const broken = shown("tbody th, tbody td").flatMap(cell => [...cell.childNodes].filter(node => node.data))
    .flatMap(node => [...node.data.matchAll(/[\w.]{2,16}/g)].filter(word => {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      return range.getClientRects().length > 1;
    }));
  return [...scrolling, ...shrunk.map(svg => `${svg.ariaLabel} has shrunk`), ...broken.map(word => `${word} breaks`)];
}"""
