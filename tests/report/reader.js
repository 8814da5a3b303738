// Sorts, filters and prints the page, and writes the observed state as JSON to an <output> element.
addEventListener("load", () => {
  const readColumn = (section, k) =>
    [...document.querySelector(`#${section} tbody`).rows].map((row) => row.cells[k].textContent.trim());
  const sortBy = (section, k) => document.querySelector(`#${section} thead`).rows[0].cells[k].firstChild.click();
  const applyFilter = (section, text) => {
    const input = document.querySelector(`#${section} input`);
    input.value = text;
    input.dispatchEvent(new Event("input"));
  };
  const observed = { images: [...document.images].map((image) => image.naturalWidth), first: readColumn("scores", 0).length };
  observed.overflows = document.documentElement.scrollWidth > innerWidth;

  dispatchEvent(new Event("beforeprint"));
  observed.printed = readColumn("scores", 0).length;
  dispatchEvent(new Event("afterprint"));
  observed.afterPrinting = readColumn("scores", 0).length;

  sortBy("scores", 2);
  observed.ascending = readColumn("scores", 2).map(Number);
  sortBy("scores", 2);
  document.querySelector("#scores .controls button").click();
  observed.descending = readColumn("scores", 2).map(Number);
  applyFilter("scores", "P0012 c1");
  observed.filtered = [readColumn("scores", 0), readColumn("scores", 1)];

  applyFilter("scores", "p001");
  observed.partial = readColumn("scores", 0).length;

  sortBy("raters", 1);
  observed.raters = readColumn("raters", 1);
  applyFilter("raters", "zoe");
  observed.accented = readColumn("raters", 0);

  document.body.append(Object.assign(document.createElement("output"), { textContent: JSON.stringify(observed) }));
});
