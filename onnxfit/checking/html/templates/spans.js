// Interprets the rows of spans.py. A span is the least and the greatest that a count can be.

const hull = (numbers) => [Math.min(...numbers), Math.max(...numbers)];
const spanSum = (a, b) => [a[0] + b[0], a[1] + b[1]];
const spanProduct = (a, b) => hull(a.flatMap((x) => b.map((y) => x && y && x * y)));
const endwise = (pick, spans) => [0, 1].map((end) => pick(...spans.map((span) => span[end])));

// Each takes the span of a row and the value of a formula, as functions, and the operands of its own row.
const SPAN_OPERATIONS = {
  exactly: ({ value }, formula) => hull([Number(value(formula))]),
  between: ({ value }, low, high, ...limits) => [low ?? -Infinity, Math.min(high ?? Infinity, ...limits.map(value).map(Number))],
  sum: ({ span }, ...terms) => terms.map((term) => term.map(span).reduce(spanProduct)).reduce(spanSum),
  "//"({ span }, top, bottom) {
    if (span(bottom)[0] < 1) return [Math.min(span(top)[0], 0), Math.max(span(top)[1], 0)];
    return hull(span(top).flatMap((x) => span(bottom).map((y) => (Number.isFinite(x) ? Math.floor(x / y) : x))));
  },
  min: ({ span }, ...rows) => endwise(Math.min, rows.map(span)),
  max: ({ span }, ...rows) => endwise(Math.max, rows.map(span)),
  if: ({ span, value }, test, ...sides) => (test === null ? hull(sides.flatMap(span)) : span(sides[+!value(test)])),
};

// A function from a row to its span. `value` gives the formulas' values at one size.
function spansAt(rows, value) {
  const spans = [];
  const span = (row) => spans[row];
  for (const [operation, ...operands] of rows) spans.push(SPAN_OPERATIONS[operation]({ span, value }, ...operands));
  return (row) => spans[row].with(0, Math.max(spans[row][0], 0));
}
