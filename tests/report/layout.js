// Returns what overlaps, is cut off or is empty, with every collapsed section expanded.
document.querySelectorAll("details").forEach((details) => (details.open = true));
const faults = [];
const page = document.documentElement;
if (page.scrollWidth > page.clientWidth) faults.push("the page scrolls sideways");

for (const figure of document.querySelectorAll("figure")) {
  const frame = figure.querySelector("svg").getBoundingClientRect();
  const texts = [...figure.querySelectorAll("svg text")].map((text) => [text, text.getBoundingClientRect()]);
  if (texts.length < 2) faults.push(`${figure.id} is empty`);
  texts.forEach(([text, a], index) => {
    const label = `${figure.id}: '${text.textContent}'`;
    if (Math.max(frame.left - a.left, a.right - frame.right, frame.top - a.top, a.bottom - frame.bottom) > 1)
      faults.push(`${label} is cut off`);
    if (Math.min(a.height, Math.max(a.width, 9)) < 9) faults.push(`${label} is too small`);
    for (const [other, b] of texts.slice(0, index)) {
      const overlapWidth = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const overlapHeight = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      if (overlapWidth > 1 && overlapHeight > 2) faults.push(`${label} overlaps '${other.textContent}'`);
    }
  });
}
for (const part of document.querySelectorAll("section, tbody"))
  if (part.children.length < (part.tagName === "SECTION" ? 2 : 1)) faults.push(`${part.outerHTML} is empty`);
return faults;
