// Ties the size boxes, and the case that is chosen, to everything that depends on them.

const WORDS = { ok: "Runs", frozen: "Frozen", error: "Fails", unknown: "Unknown" };

const data = JSON.parse(byId("data").textContent);
const formulas = new Formulas(data.formulas);
const models = data.cases.map((facts) => new Model(formulas, data.inputs, facts));
const choices = [...document.querySelectorAll("#cases input")];
const boxes = new Boxes(data.inputs, update);
const table = new TensorTable(data.tensors);
const picture = byId("picture") && new Picture((sizes) => boxes.fill(sizes));
const costs = byId("cost") && new CostCard((sizes) => modelAt(sizes));
// One for each choice of case. The other models stand in for these where a size is 0.
const generalModels = models.filter((candidate) => !candidate.empty.length);
let model;

const modelAt = (sizes, label = boxes.label) => models.find((found) => found.label === label && found.covers(sizes));
const generalModel = () => generalModels.find(({ label }) => label === boxes.label);

function open() {
  const isRestored = boxes.restore();
  const { sizes } = boxes.read();
  const runs = ({ label }) => sizes && modelAt(sizes, label) && !modelAt(sizes, label).failure(sizes);
  const chosen = generalModel() ?? generalModels.find(runs) ?? generalModels[0];
  boxes.label = chosen.label;
  if (choices.length) choices[generalModels.indexOf(chosen)].checked = true;
  update();
  if (!data.request || isRestored || !byId("answer")) return;
  showNoSize();
  showAnswer(data.request.kind, WORDS[data.request.kind], data.request.detail);
  byId("suggestions").prepend(element("p", "muted small", "This size cannot be typed into the boxes; the result is that of the check."));
}

function use(next, sizes) {
  if (next === model) return;
  model = next;
  for (const part of document.querySelectorAll("[data-case]")) part.hidden = models[part.dataset.case] !== model;
  picture?.use(model, sizes ?? model.example);
}

function update() {
  const { sizes, fault } = boxes.read();
  const covering = sizes && modelAt(sizes);
  use(covering ?? generalModel(), covering && sizes);
  if (!covering) {
    showNoSize();
    showAnswer("unknown", ...(fault ? ["No size", fault] : [WORDS.unknown, emptyAdvice(sizes)]));
    return;
  }
  const failure = model.failure(sizes);
  showTrace(model, sizes, failure);
  costs?.show(failure ? null : sizes);
  if (!sizes.size) return;
  const [kind, detail] = model.judge(sizes);
  showAnswer(kind, WORDS[kind], model.label ? `${model.label}: ${detail}` : detail);
  showMarks("#cases .mark", generalModels.map(({ label }) => modelAt(sizes, label).judge(sizes)[0]), WORDS);
  // A size can break a plain rule and still run, by accident.
  const broken = model.broken(model.plainRules, sizes);
  const kinds = model.plainRules.map((rule) => (!broken.includes(rule) ? "ok" : failure ? "error" : "note"));
  showMarks("#rules > :not([hidden]) .mark", kinds, { ok: "holds", error: "fails", note: "not met, but this size runs" });
  showSuggestions(sizes, failure);
  table.showSizes(model, sizes, failure?.row);
  picture?.show(sizes);
}

function emptyAdvice(sizes) {
  const options = [...sizes].filter(([, size]) => !size).map(([dim]) => `--dim ${dim}=0`);
  return `this report does not cover this size of 0; one made with ${options.join(" ")} does`;
}

// Takes away all that was said of the last size.
function showNoSize() {
  showTrace(model);
  costs?.show(null);
  showMarks(".mark", [], {});
  byId("suggestions").replaceChildren(...witnessLines("Try one that passes", model.example));
  table.showSizes(model, null);
  picture?.show(null);
}

function showAnswer(kind, word, detail) {
  byId("answer").className = kind;
  byId("answer").replaceChildren(element("b", "", word), " ", element("code", "", detail));
}

function showMarks(selector, kinds, words) {
  document.querySelectorAll(selector).forEach((mark, place) => {
    mark.className = `mark ${kinds[place] ?? ""}`;
    mark.textContent = words[kinds[place]] ?? "";
  });
}

function showSuggestions(sizes, failure) {
  const offers = (failure ? model.offers(sizes) : []).map((offer) => {
    const dims = changedDims(offer, sizes);
    return offerButton(sizesText(offer, dims), offer, dims[0]);
  });
  const witness = failure ? ["Try one that passes", model.example ?? generalModel().example] : ["Try one that fails", model.counterexample];
  const lines = offers.length ? [element("p", "", "Nearest", ...offers)] : witnessLines(...witness);
  byId("suggestions").replaceChildren(...lines);
}

const witnessLines = (text, sizes) => (sizes ? [element("p", "", offerButton(text, sizes))] : []);

// The button that was pressed goes away, so the focus moves on to a box.
function offerButton(text, sizes, dim) {
  return button(text, () => {
    boxes.fill(sizes);
    boxes.focus(dim);
  });
}

choices.forEach((choice, place) =>
  choice.addEventListener("change", () => {
    boxes.label = generalModels[place].label;
    boxes.edited();
  }),
);
addEventListener("hashchange", open);
open();
