// Interprets the rows of formulas.py. Integers are BigInts, and divide as Python's do.

function floorDivide(top, bottom) {
  if (bottom === 0n) return 0n;
  return top / bottom - (top % bottom !== 0n && top < 0n !== bottom < 0n ? 1n : 0n);
}

const toInteger = (number) => (Number.isFinite(number) ? BigInt(number) : 0n);

// To the nearest float16, and to the even one of two. What overflows stops at 65536, as in forms.py.
function toHalf(number) {
  const magnitude = Math.min(Math.abs(Math.fround(number)), 65536);
  const step = 2 ** (Math.max(Math.floor(Math.log2(magnitude)), -14) - 10);
  const nearest = Math.round(magnitude / step);
  return Math.sign(number) * step * (nearest - magnitude / step === 0.5 ? nearest - (nearest % 2) : nearest);
}

const REAL_OPERATIONS = {
  cast: (a) => a,
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  sqrt: Math.sqrt,
  min: Math.min,
  max: Math.max,
};

// Each takes `value`, which gives the value of a row, and the operands of its own row.
const OPERATIONS = {
  sum: (value, ...terms) => terms.reduce((sum, term) => sum + term.reduce((all, row) => all * value(row), 1n), 0n),
  "//": (value, a, b) => floorDivide(value(a), value(b)),
  "%": (value, a, b) => (value(b) === 0n ? 0n : value(a) - value(b) * floorDivide(value(a), value(b))),
  min: (value, ...rows) => rows.map(value).reduce((a, b) => (b < a ? b : a)),
  max: (value, ...rows) => rows.map(value).reduce((a, b) => (b > a ? b : a)),
  if: (value, test, then, otherwise) => value(value(test) ? then : otherwise),
  floor: (value, row) => toInteger(Math.floor(value(row))),
  ceil: (value, row) => toInteger(Math.ceil(value(row))),
  real(value, operation, bits, ...rows) {
    const round = bits === 64 ? Number : Math.fround;
    const result = REAL_OPERATIONS[operation](...rows.map((row) => round(Number(value(row)))));
    return bits === 16 ? toHalf(result) : round(result);
  },
  "==": (value, row) => value(row) === 0n,
  "!=": (value, row) => value(row) !== 0n,
  ">=": (value, row) => value(row) >= 0n,
  and: (value, ...rows) => rows.every(value),
  or: (value, ...rows) => rows.some(value),
};

class Formulas {
  #rows;

  constructor(rows) {
    this.#rows = rows.map(([operation, ...operands]) => {
      if (operation === "dim") return (_, sizes) => sizes.get(operands[0]);
      if (operation !== "int" && operation !== "float") return (value) => OPERATIONS[operation](value, ...operands);
      const constant = (operation === "int" ? BigInt : Number)(operands[0]);
      return () => constant;
    });
  }

  // A function from a row to its value, at `sizes`: a Map from each dim's name to a BigInt.
  at(sizes) {
    const known = new Map();
    const value = (row) => {
      if (!known.has(row)) known.set(row, this.#rows[row](value, sizes));
      return known.get(row);
    };
    return value;
  }
}

// A null row is a dim that the input sizes do not decide.
const dimText = (value, row) => (row === null ? "?" : String(value(row)));
const shapeText = (value, shape) => (shape ? `[${shape.map((row) => dimText(value, row)).join(", ")}]` : "unknown");
