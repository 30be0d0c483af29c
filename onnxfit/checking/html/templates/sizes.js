// Which sizes one case of the model accepts.

const LARGEST = 2 ** 31 - 1;
// How many sizes are tried, each way, in search of the nearest that works.
const REACH = 4096;
const MAX_OFFERS = 6;

const sizesFrom = (texts) => new Map(Object.entries(texts).map(([dim, text]) => [dim, BigInt(text)]));
const withSize = (sizes, dim, size) => new Map(sizes).set(dim, BigInt(size));
const changedDims = (offer, sizes) => [...offer.keys()].filter((dim) => offer.get(dim) !== sizes.get(dim));
const sizesText = (sizes, dims = [...sizes.keys()]) => dims.map((dim) => `${dim} = ${sizes.get(dim)}`).join(", ");
const greatestDivisor = (a, b) => (b ? greatestDivisor(b, a % b) : a);

class Model {
  constructor(formulas, inputs, { example, counterexample, ...rest }) {
    const witness = (texts) => (Object.keys(texts).length ? sizesFrom(texts) : null);
    Object.assign(this, rest, { formulas, inputs, example: witness(example), counterexample: witness(counterexample) });
  }

  // Whether it is the model for these sizes, as far as their zeros go.
  covers(sizes) {
    return [...sizes].every(([dim, size]) => (size === 0n) === this.empty.includes(dim));
  }

  // The requirement at which a run stops, if any.
  failure(sizes) {
    const value = this.formulas.at(sizes);
    return this.requirements.find((requirement) => !value(requirement.holds));
  }

  // The kind of answer, and its reason.
  judge(sizes) {
    const failure = this.failure(sizes);
    if (failure) return ["error", `at ${failure.node}`];
    if (this.refusal) return ["error", this.refusal];
    if (!this.formulas.at(sizes)(this.isRight)) return ["frozen", "tracing froze a size, so the results can be wrong here"];
    if (this.isComplete) return ["ok", this.inputsText(sizes)];
    return ["unknown", "no known condition fails, but part of the model could not be checked"];
  }

  broken(rules, sizes) {
    const value = this.formulas.at(sizes);
    return rules.filter((rule) => !value(rule.holds));
  }

  // Sizes near some that fail, which meet all conditions together. They change one dim where that is enough,
  // and never those in `kept`.
  offers(sizes, kept = []) {
    const broken = this.broken(this.plainRules, sizes);
    const suspects = new Set(broken.flatMap((rule) => rule.dims));
    const dims = [...sizes.keys()].filter((dim) => suspects.has(dim) && !kept.includes(dim));
    const rulesOn = (dim) => this.plainRules.filter((rule) => rule.dims.includes(dim));
    const passes = (offer) => !this.failure(offer);
    const single = dims.flatMap((dim) => this.nearest(sizes, dim, rulesOn(dim))).filter(passes);
    if (single.length) return single.slice(0, MAX_OFFERS);
    // The dims are settled in turn, and each rule by the last of its dims.
    const settle = (offers, dim, place) => {
      const rules = rulesOn(dim).filter((rule) => !dims.slice(place + 1).some((later) => rule.dims.includes(later)));
      const moved = (offer) => (this.broken(rules, offer).length ? this.nearest(offer, dim, rules) : [offer]);
      return nearestFirst(offers.flatMap(moved), sizes).slice(0, MAX_OFFERS);
    };
    const several = dims.reduce(settle, [sizes]).filter(passes);
    if (several.length || kept.length) return several;
    // Meeting one rule can break another, which the other dims must then meet again.
    const followed = (dim) => {
      const moved = this.nearest(sizes, dim, rulesOn(dim).filter((rule) => broken.includes(rule)));
      return moved.flatMap((offer) => this.offers(offer, [dim]));
    };
    return nearestFirst(dims.flatMap(followed), sizes).slice(0, MAX_OFFERS);
  }

  // The sizes with one dim moved down, and up, just far enough to meet some rules.
  nearest(sizes, dim, rules) {
    const low = Math.max(1, ...rules.map((rule) => rule.low ?? 1));
    const high = Math.min(LARGEST, ...rules.map((rule) => rule.high ?? LARGEST));
    const period = rules.reduce((all, rule) => (all * rule.period) / greatestDivisor(all, rule.period), 1);
    const moved = new Map(sizes);
    const holds = (size) => {
      const value = this.formulas.at(moved.set(dim, BigInt(size)));
      return size >= low && size <= high && rules.every((rule) => value(rule.holds));
    };
    const scan = (start, step) => {
      for (let size = start, left = REACH; left && size >= low && size <= high; size += step, left--)
        if (holds(size)) return size;
    };
    // A long period is crossed in strides from a size that runs, and then walked back to the edge of that run.
    const stride = (start, step) => {
      const anchor = Number(this.example?.get(dim) ?? 0);
      let size = scan(anchor + step * period * Math.ceil((step * (start - anchor)) / period), step * period);
      while (size && size !== start && holds(size - step)) size -= step;
      return size;
    };
    const search = (start, step) => scan(start, step) ?? (period > REACH ? stride(start, step) : null);
    const size = Number(sizes.get(dim));
    const found = [search(Math.min(size - 1, high), -1), search(Math.max(size + 1, low), 1)];
    return found.filter(Boolean).map((near) => withSize(sizes, dim, near));
  }

  // A size to stand for the `count` from `first` on. Where the dim's own rule lets one of them run, it tries to be that.
  standIn(dim, first, count) {
    const { low = 1, period = 1 } = this.ownRule(dim) ?? {};
    const [start, anchor] = [Math.max(first, low), Number(this.example?.get(dim) ?? 0)];
    const size = anchor + period * Math.ceil((start - anchor) / period);
    return size < first + count ? size : first;
  }

  ownRule(dim) {
    return this.plainRules.find(({ dims }) => dims.length === 1 && dims[0] === dim);
  }

  // Whether each pair of sizes passes, row by row. A rule on one of the two dims is tried once for a whole line.
  grid(sizes, across, columns, down, rows) {
    const moved = new Map(sizes);
    const holds = (rules) => {
      const value = this.formulas.at(moved);
      return rules.every((rule) => value(rule.holds));
    };
    const rulesOn = (onAcross, onDown) =>
      this.rules.filter(({ dims }) => dims.includes(across) === onAcross && dims.includes(down) === onDown);
    const line = (dim, all, rules) => all.map((size) => moved.set(dim, BigInt(size)) && holds(rules));
    const [rest, linked] = [holds(rulesOn(false, false)), rulesOn(true, true)];
    const goodColumns = line(across, columns, rulesOn(true, false));
    return line(down, rows, rulesOn(false, true)).map((goodRow, y) =>
      goodColumns.map((goodColumn, x) => {
        if (!(rest && goodRow && goodColumn)) return false;
        return !linked.length || (moved.set(across, BigInt(columns[x])).set(down, BigInt(rows[y])) && holds(linked));
      }),
    );
  }

  inputsText(sizes) {
    if (this.inputs.length > 3) return sizesText(sizes);
    const text = (shape) => (shape ? `[${shape.map((dim) => sizes.get(dim) ?? dim ?? "?").join(", ")}]` : "unknown");
    return this.inputs.map(([name, shape]) => `${name} = ${text(shape)}`).join(", ");
  }
}

// Distance is measured by the ratios of the dims.
function nearestFirst(offers, sizes) {
  const ratios = (offer) => [...offer].map(([dim, size]) => Number(size || 1) / Number(sizes.get(dim) || 1));
  const distance = (offer) => ratios(offer).reduce((sum, ratio) => sum + Math.abs(Math.log(ratio)), 0);
  return offers.toSorted((a, b) => distance(a) - distance(b));
}
