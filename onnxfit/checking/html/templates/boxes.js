// The boxes for the sizes. They hold text: a number box drops the "x" of a pasted shape, and follows the wheel.

const STEPS = { ArrowUp: 1, ArrowDown: -1 };
// Such as 1x3x224x224, [1, 3, 224, 224], torch.Size([1, 3, 224, 224]) or image:1x3x224x224.
const SHAPE = /^(?:(?<name>.+?)\s*[:=]\s*)?(?:torch\.Size)?[([\s]*(?<sizes>\d+(?:[x\u00d7*,\s]+\d+)+)[,)\]\s]*$/i;

// Such as 1,024 or 16 000.
const GROUPED = /^[1-9]\d{0,2}([,_'\s])\d{3}(?:\1\d{3})*$/;
// No image has a side this long, so there 480,640 is a height and a width.
const LONGEST_SIDE = 99999;
// The name of the chosen case in the page's address. No dim can have it.
const CASE = "in-case";

const digitsOf = (text) => (GROUPED.test(text.trim()) ? text.replace(/\D/g, "") : text.trim());
const isSize = (text) => /^\d+$/.test(text) && Number(text) <= LARGEST;

class Boxes {
  #boxes = [...document.querySelectorAll("#boxes input")];
  #inputs;
  #onEdit;
  #pendingStore;
  // What each box held before the typing began.
  #settled = new Map();
  // The label of the chosen case, which the address keeps with the sizes.
  label = "";

  constructor(inputs, onEdit) {
    [this.#inputs, this.#onEdit] = [inputs, onEdit];
    for (const box of this.#boxes) {
      box.addEventListener("input", () => this.edited());
      box.addEventListener("change", () => this.#takeShape(box, box.value) || this.#settle());
      box.addEventListener("paste", (event) => {
        if (this.#takeShape(box, event.clipboardData.getData("text"))) event.preventDefault();
      });
      box.addEventListener("keydown", (event) => {
        const next = String(Number(digitsOf(box.value)) + STEPS[event.key]);
        if (!isSize(next)) return;
        event.preventDefault();
        this.fill(new Map([[box.name, next]]));
      });
    }
  }

  // Takes the sizes in the page's address, which is how they outlast a reload. Says whether it held any.
  restore() {
    const stored = new URLSearchParams(location.hash.slice(1));
    const known = this.#boxes.filter((box) => stored.has(box.name));
    for (const box of known) box.value = stored.get(box.name);
    this.label = stored.get(CASE) ?? "";
    this.#settle();
    return known.length > 0;
  }

  // The sizes, or else what is wrong with them.
  read() {
    const isWrong = (box) => !isSize(digitsOf(box.value));
    for (const box of this.#boxes) box.ariaInvalid = isWrong(box);
    const wrong = this.#boxes.find(isWrong);
    if (!wrong) return { sizes: new Map(this.#boxes.map((box) => [box.name, BigInt(digitsOf(box.value))])) };
    const shape = this.#shapeIn(wrong, wrong.value);
    if (shape && this.#sizesFor(wrong, shape)) return { fault: "press Enter to fill the boxes from this shape" };
    const orShape = shape ? `, or a shape that fits [${this.#shapesWith(wrong)[0].join(", ")}]` : "";
    return { fault: `${wrong.name} must be a whole number up to ${LARGEST}${orShape}` };
  }

  fill(sizes) {
    for (const box of this.#boxes) box.value = sizes.get(box.name) ?? box.value;
    this.#settle();
    this.edited();
  }

  focus(dim) {
    (this.#boxes.find((box) => box.name === dim) ?? this.#boxes[0]).focus();
  }

  edited() {
    this.#onEdit();
    // Browsers limit how often the address may change, and a held key would pass that limit.
    const stored = new URLSearchParams(this.#boxes.map((box) => [box.name, digitsOf(box.value)]));
    if (this.label) stored.set(CASE, this.label);
    clearTimeout(this.#pendingStore);
    this.#pendingStore = setTimeout(() => history.replaceState(null, "", `#${stored}`), 200);
  }

  #settle() {
    for (const box of this.#boxes) if (isSize(digitsOf(box.value))) this.#settled.set(box.name, box.value);
  }

  #shapesWith = (box) => this.#inputs.map(([, shape]) => shape).filter((shape) => shape?.includes(box.name));

  // Fills the boxes if the text is a shape. One that fits no input stays whole in its box, as a fault.
  #takeShape(box, text) {
    const shape = this.#shapeIn(box, text);
    if (!shape) return false;
    const sizes = this.#sizesFor(box, shape);
    this.fill(new Map([[box.name, sizes ? this.#settled.get(box.name) : text.trim()], ...(sizes ?? [])]));
    return true;
  }

  // The input's name and the sizes that a text gives. Null if it is no shape.
  #shapeIn(box, text) {
    const isImage = this.#shapesWith(box).some((shape) => shape.length >= 4);
    if (GROUPED.test(text.trim()) && !(isImage && Number(digitsOf(text)) > LONGEST_SIDE)) return null;
    // Where an x divides the sizes, a comma groups digits.
    const plain = /\d\s*[x\u00d7*]\s*\d/i.test(text) ? text.replace(/(?<=\d),(?=\d{3}(?!\d))/g, "") : text;
    const groups = SHAPE.exec(plain.trim())?.groups;
    return groups && { name: groups.name, sizes: groups.sizes.match(/\d+/g) };
  }

  #sizesFor(box, { name: wanted, sizes }) {
    const shapes = this.#inputs
      .filter(([name, shape]) => shape && name === (wanted ?? name))
      .map(([, shape]) => shape)
      .sort((a, b) => b.includes(box.name) - a.includes(box.name));
    // After whole shapes, the axes from this box on and the last axes are tried, which is what 1080x1920 means.
    const from = (start) => (shape) => shape.slice(start(shape)).slice(0, sizes.length);
    const parts = [
      ...shapes.filter((shape) => shape.length === sizes.length),
      ...shapes.filter((shape) => shape.includes(box.name)).map(from((shape) => shape.indexOf(box.name))),
      ...shapes.filter((shape) => shape.includes(box.name)).map(from(() => -sizes.length)),
    ];
    const fills = parts.filter((dims) => dims.length === sizes.length).map((dims) => sizesOfShape(dims, sizes));
    return fills.find(Boolean);
  }
}

// The size of each named dim. Null if the sizes contradict a fixed dim, or each other.
function sizesOfShape(dims, sizes) {
  const named = new Map(dims.map((dim, axis) => [dim, sizes[axis]]).filter(([dim]) => typeof dim === "string"));
  const fits = (dim, axis) => dim === null || Number(named.get(dim) ?? dim) === Number(sizes[axis]);
  return dims.every(fits) ? named : null;
}
