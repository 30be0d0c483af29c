// The accepted sizes as a picture: a map of two dims, or a strip for one. A cell is one size, unless the
// view is too wide for that.

// How many cells a side may have.
const CELLS = { least: 16, linked: 256, map: 512, strip: 4096 };
const PERIODS_SHOWN = 4;
// The least width of a passing cell as a target for the pointer, in pixels.
const TARGET = 14;
const MARGIN = { top: 40, right: 14, bottom: 6 };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// The sizes that one side of the picture shows.
class Axis {
  constructor(model, dim, span, step, centre) {
    const first = Math.max(1, Math.min(Math.round(centre - span / 2), LARGEST + 1 - span));
    Object.assign(this, { dim, span, step, first });
    this.sizes = Array.from({ length: span / step }, (_, cell) => model.standIn(dim, first + cell * step, step));
  }

  shows = (size) => size >= this.first && size < this.first + this.span;
}

// The cells along one side whose target holds a position, each with how far off it is. The cell under it is one.
function cellsNear(position, length, count) {
  const width = length / count;
  const reach = Math.max(0, (TARGET - width) / 2);
  const cellAt = (offset) => Math.max(0, Math.min(Math.floor((position + offset) / width), count - 1));
  return Array.from({ length: cellAt(reach) - cellAt(-reach) + 1 }, (_, place) => {
    const cell = cellAt(-reach) + place;
    return { cell, gap: (cell + 0.5) * width - position };
  });
}

class Picture {
  #canvas = byId("picture").querySelector("canvas");
  #model;
  #choose;
  #sizes;
  // The sizes that the view is about: those in the boxes, unless nothing near them runs.
  #focus;
  #dims;
  #isMap;
  #across;
  #down;
  #view;
  #isMarked;
  #pendingDraw;

  // `choose` is called with the sizes that the user picks.
  constructor(choose) {
    this.#choose = choose;
    this.#listen();
  }

  // Starts on a case of the model, with a view that holds these sizes and the case's witnesses.
  use(model, sizes) {
    [this.#model, this.#sizes, this.#focus, this.#view] = [model, sizes, sizes, null];
    this.#dims = [...(sizes?.keys() ?? [])].filter((dim) => model.rules.some((rule) => rule.dims.includes(dim)));
    this.#isMap = this.#dims.length > 1;
    byId("picture").hidden = !this.#dims.length;
    byId("picture").className = this.#isMap ? "map" : "strip";
    if (!this.#dims.length) return;
    this.#offerAxes(this.#dims);
    this.#frameAround([sizes, model.example, model.counterexample].filter(Boolean));
  }

  #offerAxes(dims) {
    const shown = this.#model.plainRules.find((rule) => rule.dims.length > 1)?.dims ?? dims;
    for (const [select, dim] of [
      [byId("across"), shown.at(-1)],
      [byId("down"), shown.at(-2)],
    ]) {
      select.replaceChildren(...dims.map((name) => new Option(name, name, false, name === dim)));
      select.parentElement.hidden = dims.length < 3;
    }
  }

  // With no sizes, the view stays and loses its marker.
  show(sizes) {
    if (!this.#dims.length) return;
    [this.#sizes, this.#isMarked] = [sizes ?? this.#sizes, Boolean(sizes)];
    if (sizes) this.#focus = sizes;
    if (!this.#shows(this.#focus)) this.#follow();
    // The user's own zoom stays for as long as the view does.
    if (sizes && this.#view?.key !== this.#viewKey) this.#findBoundary();
    cancelAnimationFrame(this.#pendingDraw);
    this.#pendingDraw = requestAnimationFrame(() => this.#draw());
  }

  #shows = (sizes) => this.#axes.every((axis) => axis.shows(Number(sizes.get(axis.dim))));

  // Moves the view to the size in the boxes, and widens it if that brings in the nearest size that works.
  #follow() {
    const span = this.#across.span;
    const [offer] = this.#model.offers(this.#sizes);
    this.#frame(span);
    if (!offer || this.#shows(offer)) return;
    this.#frameAround([this.#sizes, offer]);
    if (!this.#shows(this.#sizes)) this.#frame(span);
  }

  // A view of one colour says nothing, so it widens until it has both, or else moves to where sizes run.
  #findBoundary() {
    if (this.#widen() || this.#holds(true)) return;
    this.#focus = nearestFirst(this.#model.offers(this.#sizes), this.#sizes)[0] ?? this.#model.example ?? this.#sizes;
    this.#frame(this.#across.span);
    this.#widen();
  }

  // Says whether that brought both colours. If not, the view is as it was.
  #widen() {
    const before = this.#across.span;
    const isMixed = () => this.#holds(true) && this.#holds(false);
    while (!isMixed() && this.#across.span < this.#widestSpan) this.#frame(2 * this.#across.span);
    if (isMixed()) return true;
    this.#frame(before);
    return false;
  }

  #holds = (runs) => this.#currentView().cells.some((row) => row.includes(runs));

  get #axes() {
    return this.#isMap ? [this.#across, this.#down] : [this.#across];
  }

  // A rule on several dims is tried cell by cell, and no one size could stand for a wider cell.
  get #isLinked() {
    return this.#isMap && this.#model.rules.some((rule) => rule.dims.length > 1);
  }

  get #mostCells() {
    return this.#isLinked ? CELLS.linked : this.#isMap ? CELLS.map : CELLS.strip;
  }

  get #widestSpan() {
    return this.#isLinked ? CELLS.linked : (LARGEST + 1) / 2;
  }

  #size = (dim) => Number(this.#sizes.get(dim));

  #frameAround(points) {
    const along = (dim) => points.map((point) => Number(point.get(dim)));
    const lengths = [byId("across").value, byId("down").value].flatMap((dim) => {
      const [least, most] = [Math.min(...along(dim)), Math.max(...along(dim))];
      const period = this.#model.ownRule(dim)?.period ?? 1;
      return [(most - least) * 1.1, period > 1 ? PERIODS_SHOWN * period : most / 2];
    });
    // A stride shows only where each cell is one size.
    const hasStride = this.#dims.some((dim) => this.#model.ownRule(dim)?.period > 1);
    const widest = hasStride ? this.#mostCells : this.#widestSpan;
    const span = Math.min(2 ** Math.ceil(Math.log2(Math.max(2 * CELLS.least, ...lengths))), widest);
    const middle = (dim) => (Math.min(...along(dim)) + Math.max(...along(dim))) / 2;
    this.#frame(span, (dim) => (Math.max(...along(dim)) <= span ? 0 : middle(dim)));
  }

  #frame(span, centre = (dim) => Number(this.#focus.get(dim))) {
    const step = Math.max(1, span / this.#mostCells);
    const axis = (dim) => new Axis(this.#model, dim, span, step, centre(dim));
    [this.#across, this.#down] = ["across", "down"].map((id) => axis(byId(id).value));
    byId("cell-size").textContent = step > 1 ? `each cell samples one of ${step} sizes` : "";
    byId("zoom-in").ariaDisabled = span <= CELLS.least;
    byId("zoom-out").ariaDisabled = span >= this.#widestSpan;
  }

  #zoom(factor) {
    this.#frame(Math.max(CELLS.least, Math.min(this.#across.span * factor, this.#widestSpan)));
    this.#draw();
  }

  #listen() {
    const canvas = this.#canvas;
    for (const [select, other] of [
      [byId("across"), byId("down")],
      [byId("down"), byId("across")],
    ]) {
      select.addEventListener("change", () => {
        if (other.value === select.value) other.value = this.#dims.find((name) => name !== select.value);
        this.#zoom(1);
      });
    }
    byId("zoom-in").addEventListener("click", () => this.#zoom(1 / 2));
    byId("zoom-out").addEventListener("click", () => this.#zoom(2));
    canvas.addEventListener("click", (event) => this.#choose(this.#sizesUnder(event)));
    canvas.addEventListener("pointermove", (event) => {
      const sizes = this.#sizesUnder(event);
      byId("pointed").textContent = this.#axes
        .map(({ dim }) => sizes.get(dim))
        .reverse()
        .join(" \u00d7 ");
    });
    canvas.addEventListener("pointerleave", () => byId("pointed").replaceChildren());
    canvas.addEventListener("keydown", (event) => {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      this.#choose(this.#moved((axis, side) => this.#size(axis.dim) + ARROWS[event.key][side]));
    });
    new ResizeObserver(() => this.#draw()).observe(canvas);
    matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
  }

  #moved(sizeOn) {
    const size = (axis, side) => Math.max(1, Math.min(sizeOn(axis, side), LARGEST));
    return this.#axes.reduce((sizes, axis, side) => withSize(sizes, axis.dim, size(axis, side)), this.#sizes);
  }

  // The sizes of the cell under the pointer, or of a passing one nearby that is too small to hit.
  #sizesUnder({ offsetX, offsetY }) {
    const [{ left, top, width, height }, { cells, moved }] = [this.#plot, this.#currentView()];
    const columns = cellsNear(offsetX - left, width, cells[0].length);
    const rows = cellsNear(offsetY - top, height, cells.length);
    const nearby = columns.flatMap((x) => rows.map((y) => ({ at: [x.cell, y.cell], gap: Math.hypot(x.gap, y.gap) })));
    nearby.sort((a, b) => a.gap - b.gap);
    const { at } = nearby.find(({ at: [x, y] }) => cells[y][x]) ?? nearby[0];
    return new Map([...this.#moved((axis, side) => axis.sizes[at[side]]), ...moved]);
  }

  get #plot() {
    const { clientWidth, clientHeight } = this.#canvas;
    const left = this.#isMap ? 32 + 7 * String(this.#down.sizes.at(-1)).length : MARGIN.right;
    return {
      left,
      top: MARGIN.top,
      width: clientWidth - left - MARGIN.right,
      height: clientHeight - MARGIN.top - MARGIN.bottom,
    };
  }

  get #hiddenDims() {
    return this.#dims.filter((dim) => !this.#axes.some((axis) => axis.dim === dim));
  }

  get #viewKey() {
    return String([this.#axes.map(({ dim, first, span }) => [dim, first, span]), sizesText(this.#sizes, this.#hiddenDims)]);
  }

  // The cells, and the sizes of the dims that are not shown. Moving within the view changes neither, so they are kept.
  #currentView() {
    const [across, down] = [this.#across, this.#isMap ? this.#down : { sizes: [1] }];
    const [hidden, key] = [this.#hiddenDims, this.#viewKey];
    if (key === this.#view?.key) return this.#view;
    const viewAt = (sizes) => {
      const moved = changedDims(sizes, this.#sizes).filter((dim) => hidden.includes(dim));
      const cells = this.#model.grid(sizes, across.dim, across.sizes, down.dim, down.sizes);
      return { key, cells, moved: new Map(moved.map((dim) => [dim, sizes.get(dim)])) };
    };
    const isBlank = ({ cells }) => !cells.some((row) => row.includes(true));
    this.#view = viewAt(this.#sizes);
    // Where a hidden dim is the cause, the map is drawn for its nearest size that works.
    if (hidden.length && isBlank(this.#view)) {
      const offers = [...this.#model.offers(this.#sizes, [across.dim, down.dim]), ...this.#model.offers(this.#sizes)];
      const nearest = nearestFirst(offers, this.#sizes)[0] ?? this.#model.example;
      if (nearest) this.#view = viewAt(nearest);
    }
    return this.#view;
  }

  #draw() {
    if (!this.#dims.length) return;
    const [canvas, { cells, moved }] = [this.#canvas, this.#currentView()];
    const typed = sizesText(this.#sizes, [...moved.keys()]);
    const outside = this.#axes.filter((axis) => !axis.shows(this.#size(axis.dim))).map((axis) => axis.dim);
    const notes = [
      moved.size && `Nothing here runs at ${typed}. The map is for ${sizesText(moved)}.`,
      outside.length && this.#isMarked && `Nothing runs near ${sizesText(this.#sizes, outside)}, which is off the map.`,
    ];
    byId("moved").textContent = notes.filter(Boolean).join(" ");
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const painter = new Painter(canvas, this.#plot);
    painter.cells(cells);
    this.#axes.forEach((axis, side) => painter.axis(axis, side === 1));
    const shares = this.#axes.map((axis) => (this.#size(axis.dim) - axis.first + 0.5) / axis.span);
    if (this.#isMarked && !outside.length) painter.marker(...shares);
  }
}
