// Draws the picture's parts on a canvas, in the colours of the style sheet.

class Painter {
  #pen;
  #plot;
  #style;

  constructor(canvas, plot) {
    [this.#pen, this.#plot, this.#style] = [canvas.getContext("2d"), plot, getComputedStyle(canvas)];
    this.#pen.scale(devicePixelRatio, devicePixelRatio);
    this.#pen.font = `11px ${this.#style.getPropertyValue("--mono")}`;
    this.#pen.textBaseline = "middle";
  }

  #colour(name) {
    this.#pen.fillStyle = this.#pen.strokeStyle = this.#style.getPropertyValue(name);
  }

  // Rows and columns that hold a passing size are tinted, so that a sparse rule shows as a lattice.
  cells(rows) {
    const { left, top, width, height } = this.#plot;
    const [across, down] = [width / rows[0].length, height / rows.length];
    const snap = (length) => Math.round(length * devicePixelRatio) / devicePixelRatio;
    const fill = (x, y, wide, high) => {
      const [x0, y0] = [snap(left + x * across), snap(top + y * down)];
      const [x1, y1] = [snap(left + (x + wide) * across), snap(top + (y + high) * down)];
      this.#pen.fillRect(x0, y0, Math.max(x1 - x0, 1), Math.max(y1 - y0, 1));
    };
    this.#colour("--fails");
    fill(0, 0, rows[0].length, rows.length);
    if (rows.length > 1) {
      this.#colour("--near");
      for (const [y, count] of runs(rows.map((row) => row.includes(true)))) fill(0, y, rows[0].length, count);
      for (const [x, count] of runs(rows[0].map((_, x) => rows.some((row) => row[x])))) fill(x, 0, count, rows.length);
    }
    this.#colour("--passes");
    rows.forEach((row, y) => runs(row).forEach(([x, count]) => fill(x, y, count, 1)));
  }

  axis({ dim, sizes, first, span }, isDown) {
    const [pen, { left, top, width, height }] = [this.#pen, this.#plot];
    const cell = (isDown ? height : width) / span;
    const gap = isDown ? 28 : 16 + 8 * String(sizes.at(-1)).length;
    const every = 2 ** Math.max(0, Math.ceil(Math.log2(gap / cell)));
    this.#colour("--muted");
    pen.textAlign = isDown ? "right" : "center";
    for (let size = every * Math.ceil(first / every); size < first + span; size += every) {
      const offset = (size - first + 0.5) * cell;
      pen.fillText(size, ...(isDown ? [left - 8, top + offset] : [left + offset, top - 13]));
      pen.fillRect(...(isDown ? [left - 5, top + offset - 0.5, 4, 1] : [left + offset - 0.5, top - 5, 1, 4]));
    }
    this.#colour("--text");
    pen.save();
    pen.textAlign = "center";
    pen.translate(...(isDown ? [8, top + height / 2] : [left + width / 2, 8]));
    pen.rotate(isDown ? -Math.PI / 2 : 0);
    pen.fillText(dim, 0, 0, isDown ? height : width);
    pen.restore();
  }

  // A ring round the size in the boxes. `x` and `y` are shares of the plot.
  marker(x, y = 0.5) {
    const [pen, { left, top, width, height }] = [this.#pen, this.#plot];
    pen.beginPath();
    pen.arc(left + x * width, top + y * height, 8, 0, 2 * Math.PI);
    for (const [colour, lineWidth] of [
      ["--card", 5],
      ["--text", 2],
    ]) {
      this.#colour(colour);
      pen.lineWidth = lineWidth;
      pen.stroke();
    }
  }
}

// The start and length of each run of true values.
function runs(flags) {
  const found = [];
  flags.forEach((flag, place) => {
    if (flag && flags[place - 1]) found.at(-1)[1] += 1;
    else if (flag) found.push([place, 1]);
  });
  return found;
}
