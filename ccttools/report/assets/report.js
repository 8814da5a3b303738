"use strict";

// Every row is in the file, but only visible rows are attached to the DOM, which keeps large tables responsive.
const FIRST_ROWS = 20;
const MORE_ROWS = 500;
const PRINTED_ROWS = 250;
const collator = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" });

function createElement(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function normalizeText(text) {
  return text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();
}

function parseNumber(cell) {
  const text = cell.dataset.value ?? cell.textContent.replaceAll(",", "");
  return parseFloat(text.replace("inf", "Infinity"));
}

function sortRows(rows, column, isText, direction) {
  const compare = isText ? collator.compare : (a, b) => a - b;
  const keyed = rows.map((row) => {
    const cell = row.cells[column];
    const key = isText ? cell.textContent.trim() : parseNumber(cell);
    return { row, key, blank: key === "" || Number.isNaN(key) };
  });
  keyed.sort((a, b) => (a.blank || b.blank ? a.blank - b.blank : direction * compare(a.key, b.key)));
  return keyed.map(({ row }) => row);
}

function enhanceTable(table) {
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  const searched = headers.filter((header) => header.matches(".text, .ranked")).map((header) => header.cellIndex);
  const filter = createElement("input", { type: "search", placeholder: "Filter by name or word" });
  const count = createElement("span", { role: "status" });
  const more = createElement("button", { type: "button" });
  const texts = new Map();
  let rows = [...body.rows];
  let limit = FIRST_ROWS;

  function getRowText(row) {
    if (!texts.has(row)) texts.set(row, normalizeText(searched.map((k) => row.cells[k].textContent.trim()).join(" ")));
    return texts.get(row);
  }

  function renderRows(maxRows = limit) {
    const words = normalizeText(filter.value).split(/\s+/).filter(Boolean);
    let matching = rows;
    for (const word of words) {
      // Exact word matches take precedence, so that "7" does not also match 17, 70 and 107.
      const exactMatches = matching.filter((row) => ` ${getRowText(row)} `.includes(` ${word} `));
      matching = exactMatches.length ? exactMatches : matching.filter((row) => getRowText(row).includes(word));
    }
    const shown = matching.slice(0, maxRows);
    const hidden = matching.length - shown.length;
    body.replaceChildren();
    for (const row of shown) body.append(row);
    const total = `${matching.length.toLocaleString("en")} ${matching.length === 1 ? "row" : "rows"}`;
    count.textContent =
      (hidden ? `First ${shown.length.toLocaleString("en")} of ${total}` : total) +
      (words.length ? ` matching “${filter.value.trim()}”` : "");
    more.hidden = !hidden;
    more.textContent = hidden > MORE_ROWS ? `Show ${MORE_ROWS} more` : "Show all";
  }

  for (const header of headers.filter((header) => !header.matches(".bar"))) {
    const button = createElement("button", { type: "button", textContent: header.textContent });
    header.dataset.title = header.textContent;
    header.replaceChildren(button);
    button.addEventListener("click", () => {
      const ascending = header.getAttribute("aria-sort") !== "ascending";
      for (const other of headers) other.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      rows = sortRows(rows, header.cellIndex, header.matches(".text"), ascending ? 1 : -1);
      renderRows();
    });
  }
  filter.setAttribute("aria-label", `Filter the table ${table.getAttribute("aria-label")}`);
  filter.addEventListener("input", () => renderRows());
  more.addEventListener("click", () => {
    limit += MORE_ROWS;
    renderRows();
  });
  addEventListener("beforeprint", () => renderRows(Math.max(limit, PRINTED_ROWS)));
  addEventListener("afterprint", () => renderRows());

  if (rows.length > FIRST_ROWS / 4) {
    const controls = createElement("div", { className: "controls" });
    controls.append(filter, count, more);
    table.closest(".table").prepend(controls);
  }
  renderRows();
  table.classList.add("ready");
}

document.querySelectorAll("table").forEach(enhanceTable);
