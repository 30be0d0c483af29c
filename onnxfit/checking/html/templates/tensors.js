// The tensor table. Only the first matches are put in the page, which keeps it quick for any model.

const PAGE = 50;

class TensorTable {
  #body = byId("tensors").querySelector("tbody");
  #rows;
  #limit = PAGE;
  #sizedShape;

  constructor(tensors) {
    this.#rows = tensors.map(([name, dtype, text, maker, isComputed], place) => {
      const words = [name, dtype, text, maker].join("\n").toLowerCase();
      return { name, dtype, text, maker, isComputed, place, words };
    });
    byId("filter").addEventListener("input", () => {
      this.#limit = PAGE;
      this.#render();
    });
    byId("more").addEventListener("click", () => {
      this.#limit *= 2;
      this.#render();
    });
    this.#render();
  }

  // `sizes` is null when the boxes hold none. A run stops at row `stop`.
  showSizes(model, sizes, stop = Infinity) {
    const value = sizes && model.formulas.at(sizes);
    const shape = ({ place, isComputed }) => {
      const guard = model.guards[place] ?? null;
      if (isComputed && guard !== null && !value(guard)) return "branch not taken";
      return isComputed && place >= stop ? "not reached" : shapeText(value, model.shapes[place]);
    };
    this.#sizedShape = (row) => (sizes && row.text ? shape(row) : "");
    this.#render();
  }

  // The rows that hold all the filter's words. An exact name comes first, and then the names that hold it.
  #matches() {
    const query = byId("filter").value.trim().toLowerCase();
    if (!query) return this.#rows;
    const holds = (row, term) => row.words.includes(term) || this.#sizedShape?.(row).includes(term);
    const rank = ({ name }) => (name.toLowerCase() === query) + name.toLowerCase().includes(query);
    // A shape is one word, however it is spaced.
    const terms = query.replace(/(?<=\d)x(?=\d)|,\s*/g, ", ").split(/(?<!,)\s+/);
    const matches = this.#rows.filter((row) => rank(row) || terms.every((term) => holds(row, term)));
    return matches.sort((a, b) => rank(b) - rank(a));
  }

  #render() {
    const matches = this.#matches();
    const [found, all] = [matches, this.#rows].map((rows) => rows.length.toLocaleString("en"));
    byId("tensor-count").textContent = found === all ? `${all} in all` : `${found} of ${all}`;
    this.#body.replaceChildren(...matches.slice(0, this.#limit).map((row) => this.#row(row)));
    byId("cut").hidden = matches.length <= this.#limit;
    byId("shown").textContent = `These are the first ${this.#limit.toLocaleString("en")} of ${found}.`;
  }

  #row(row) {
    const cell = (className, text) => element("td", className, element("code", "", text));
    return element(
      "tr",
      "",
      element("td", "name", element("code", "", row.name), element("small", "", row.maker)),
      cell("muted whole", row.dtype),
      cell("", row.text),
      ...(this.#sizedShape ? [cell("whole sized", this.#sizedShape(row))] : []),
    );
  }
}
