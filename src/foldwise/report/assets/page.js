const collator = new Intl.Collator("en", { numeric: true });

function compareCells(a, b, sign) {
  if (!("value" in a.dataset)) return sign * collator.compare(a.textContent, b.textContent);
  const [x, y] = [a, b].map((cell) => Number(cell.dataset.value));
  // NaN sorts last in either direction.
  return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
}

for (const listing of document.querySelectorAll(".listing")) {
  const body = listing.querySelector("tbody");
  const headers = [...listing.querySelectorAll("th")];
  headers.forEach((header, column) => {
    header.addEventListener("click", () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      body.append(...[...body.rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], sign)));
    });
  });
  listing.querySelector("input")?.addEventListener("input", ({ target }) => {
    const terms = normalizeForSearch(target.value).split(" ");
    for (const row of body.rows) {
      const text = normalizeForSearch([...row.cells].map((cell) => cell.textContent).join(" "));
      row.hidden = !terms.every((term) => text.includes(term));
    }
    listing.querySelector(".no-match").hidden = [...body.rows].some((row) => !row.hidden);
  });
}

// A species is written with a space in a paper, and with an underscore in a table.
function normalizeForSearch(text) {
  return text.toLowerCase().replace(/[\s_]+/g, " ").trim();
}

async function readEmbeddedData({ dataset }) {
  if (!dataset.packed) return dataset.text;
  const bytes = Uint8Array.from(atob(dataset.packed), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

// A figure with truncated labels embeds a second SVG with the full labels.
async function getSvg(figure) {
  const frame = figure.querySelector("[role=img]");
  return (await readEmbeddedData(frame)) ?? new XMLSerializer().serializeToString(frame.querySelector("svg"));
}

async function renderPng(figure) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(await getSvg(figure))}`;
  await image.decode();
  // 600 dots per inch, limited by the maximum canvas size of browsers.
  const scale = Math.min(600 / 96, Math.sqrt(16e6 / (image.width * image.height)));
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [image.width * scale, image.height * scale];
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

async function buildFile(button) {
  const figure = button.closest("figure");
  if (button.dataset.save.endsWith(".png")) return renderPng(figure);
  if (button.dataset.save.endsWith(".svg")) return new Blob([await getSvg(figure)], { type: "image/svg+xml" });
  return new Blob([await readEmbeddedData(button)], { type: "text/tab-separated-values" });
}

for (const button of document.querySelectorAll("[data-save]")) {
  button.addEventListener("click", async () => {
    const link = document.createElement("a");
    link.download = button.dataset.save;
    link.href = URL.createObjectURL(await buildFile(button));
    link.click();
  });
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const quote = button.parentElement.nextElementSibling;
    try {
      await navigator.clipboard.writeText(quote.innerText);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(quote);
      button.textContent = "Selected: now copy it with the keyboard";
    }
  });
}

// Collapsed sections are expanded for printing.
let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll(".folded:not([open])")];
  opened.forEach((details) => (details.open = true));
});
addEventListener("afterprint", () => opened.forEach((details) => (details.open = false)));
