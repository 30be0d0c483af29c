// The cost at the size in the boxes, and as curves along one dim.

const HEAVIEST = 5;
const CURVE_POINTS = 24;

// Three digits and a decimal prefix: 1.23 GB.
function scaled(amount, unit = "") {
  const rounded = Number(Number(amount).toPrecision(3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), 6);
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${" kMGTPE"[power].trim()}${unit}`.trim();
}

// As `_amount` in cost_text.py.
function amount([low, high]) {
  if (high === Infinity) return low ? `at least ${scaled(low)}` : "not counted";
  return low === high ? scaled(low) : `${scaled(low)} to ${scaled(high)}`;
}

const weight = ([low, high]) => (high === Infinity ? low : high);
const isExact = ([low, high]) => low === high;

// Each count is a span, as the data may decide it. `macs` is the least of the total.
function costAt({ cost, formulas }, sizes) {
  const value = formulas.at(sizes);
  const span = spansAt(cost.spans, value);
  const nodes = cost.nodes.map(([name, row, operator]) => ({ name, operator, count: span(row) }));
  // Where a sum is open, the nodes that are known still bound it.
  const sum = (row, parts) => {
    const known = parts.reduce((all, { count }) => all + count[0], 0);
    return isExact(span(row)) ? span(row) : span(row).with(0, Math.max(span(row)[0], known));
  };
  const operators = cost.operators.map(([name, row, whyOpen]) => {
    return { name, whyOpen, count: sum(row, nodes.filter(({ operator }) => operator === name)) };
  });
  const peaks = cost.peaks.map(([node, row]) => [node, Number(value(row))]);
  const [peakNode, peak] = peaks.sort((a, b) => b[1] - a[1])[0] ?? ["", 0];
  const total = sum(cost.total, nodes);
  return { nodes, operators, total, macs: total[0], peakNode, peak };
}

class CostCard {
  #along = byId("along");
  #modelAt;
  #sizes;

  // `modelAt` gives the model that covers some sizes, if there is one.
  constructor(modelAt) {
    this.#modelAt = modelAt;
    this.#along.addEventListener("change", () => this.#drawCurves());
  }

  // `sizes` is null when the boxes hold none that runs.
  show(sizes) {
    this.#sizes = sizes;
    const model = sizes && this.#modelAt(sizes);
    const isShown = Boolean(model?.cost);
    [byId("cost-figures").hidden, byId("no-cost").hidden] = [!isShown, isShown];
    if (!isShown) return;
    const { nodes, operators, total, macs, peak, peakNode } = costAt(model, sizes);
    const row = ({ name, count, whyOpen = "" }) => {
      const share = isExact(total) && macs ? `${Math.round((100 * count[0]) / macs)}%` : "";
      const cells = [element("code", "", name), amount(count), isExact(count) ? share : whyOpen];
      return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
    };
    const heaviest = nodes.filter(({ count }) => weight(count)).sort((a, b) => weight(b.count) - weight(a.count));
    byId("macs").textContent = amount(total);
    byId("peak").textContent = scaled(peak, "B");
    byId("peak-node").textContent = peakNode;
    byId("weights").textContent = scaled(model.cost.weights, "B");
    byId("operators").replaceChildren(...operators.sort((a, b) => b.count[0] - a.count[0]).map(row));
    byId("heaviest").replaceChildren(...heaviest.slice(0, HEAVIEST).map(row));
    this.#drawCurves();
  }

  // Sizes that run, up to twice the one in the boxes. Other dims move only where a condition ties them to this one.
  #samples(dim) {
    const sizes = this.#sizes;
    const model = this.#modelAt(withSize(sizes, dim, 1));
    if (!model?.cost) return [sizes];
    const ownRules = model.plainRules.filter(({ dims }) => dims.length === 1 && dims[0] === dim);
    const step = Math.max(2 * Number(sizes.get(dim)), 16) / CURVE_POINTS;
    const samples = Array.from({ length: CURVE_POINTS }, (_, place) => {
      const wanted = withSize(sizes, dim, Math.min(Math.ceil((place + 1) * step), LARGEST));
      const own = model.broken(ownRules, wanted).length ? model.nearest(wanted, dim, ownRules)[0] : wanted;
      return own && model.failure(own) ? model.offers(own, [dim])[0] : own;
    });
    return [sizes, ...samples.filter(Boolean)].sort((a, b) => Number(a.get(dim) - b.get(dim)));
  }

  #drawCurves() {
    const dim = this.#along.value;
    if (!dim || byId("cost-figures").hidden) return;
    const pointAt = (sizes) => ({ size: Number(sizes.get(dim)), ...costAt(this.#modelAt(sizes), sizes) });
    const [points, here] = [this.#samples(dim).map(pointAt), pointAt(this.#sizes)];
    for (const curve of document.querySelectorAll(".curve")) {
      const { figure, unit } = curve.dataset;
      const [right, top] = [points.at(-1).size || 1, Math.max(1, ...points.map((point) => point[figure]))];
      const place = (point) => `${(100 * point.size) / right},${100 - (100 * point[figure]) / top}`;
      curve.querySelector(".line").setAttribute("points", points.map(place).join(" "));
      curve.querySelector(".here").setAttribute("d", `M${place(here)}h0`);
      curve.querySelector(".top").textContent = scaled(top, unit);
      curve.querySelector(".right").textContent = `${dim} = ${right}`;
    }
  }
}
