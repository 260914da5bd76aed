import { el, show, svg } from "./dom.js";
import { ago, count, figure } from "./format.js";

const margin = { top: 8, right: 10, bottom: 22, left: 46 };

// roundStep returns the least of 1, 2 or 5 times a power of ten that is at least step.
function roundStep(step) {
  const power = 10 ** Math.floor(Math.log10(step));
  return [1, 2, 5, 10].find((m) => m * power >= step) * power;
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step || 0);
}

// valueAxis returns ticks, and a function from a value to its height, from 0 to 1. If a linear axis would
// flatten any of mustShow, it is logarithmic, and its floor stands for 0.
function valueAxis(values, mustShow) {
  const positive = values.filter((v) => v > 0);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  if (least >= 0 && most > 50 * Math.min(...mustShow.filter((v) => v > 0))) {
    const floor = Math.log10(Math.min(...positive));
    const step = Math.ceil((Math.log10(most) - floor) / 4);
    const low = Math.floor(floor / step) * step;
    const high = Math.max(Math.log10(most), low + step);
    const ticks = multiples(step, low, high).map((exponent) => 10 ** exponent);
    return { ticks, log: true, height: (v) => (v > 0 ? (Math.log10(v) - low) / (high - low) : 0) };
  }
  const low = Math.min(least, 0);
  const high = Math.max(most, 0) * 1.05 || (low < 0 ? 0 : 1);
  return { ticks: multiples(roundStep((high - low) / 5), low, high), height: (v) => (v - low) / (high - low) };
}

// Chart draws lines against the round, and reads out the point under the pointer, or else the last.
export class Chart {
  #points = [];
  #pointerX = null;
  #legend = el("p.legend");
  #plot = el("div.plot");

  // A line is {key, label, kind}: a field of the points, its name, and a class. The first is a limit for any others.
  constructor(card, lines, whenEmpty) {
    Object.assign(this, { lines, whenEmpty, title: card.textContent });
    card.append(this.#legend, this.#plot);
    const point = (x) => {
      this.#pointerX = x;
      this.#draw();
    };
    for (const type of ["pointerdown", "pointermove"]) {
      this.#plot.addEventListener(type, (event) => point(event.clientX - this.#plot.getBoundingClientRect().left));
    }
    this.#plot.addEventListener("pointerleave", () => point(null));
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
  }

  update(points) {
    this.#points = points;
    this.#draw();
  }

  #draw() {
    const points = this.#points;
    const known = (key) => points.filter((p) => p[key] !== null);
    const valuesOf = ({ key }) => known(key).map((p) => p[key]);
    const values = this.lines.flatMap(valuesOf);
    if (!this.#plot.clientWidth) return; // hidden
    if (!values.length) {
      show(this.#legend);
      show(this.#plot, el("p.empty", points.length ? this.whenEmpty : "No round has closed since the daemon started."));
      return;
    }

    const { clientWidth: width, clientHeight: height } = this.#plot;
    const [right, bottom] = [width - margin.right, height - margin.bottom];
    const last = points.at(-1).round;
    const first = Math.min(points[0].round, last - 1);
    const axis = valueAxis(values, this.lines.length > 1 ? [Math.max(...valuesOf(this.lines[0]))] : values);
    const x = (round) => margin.left + ((round - first) / (last - first)) * (right - margin.left);
    const y = (value) => bottom - axis.height(value) * (bottom - margin.top);
    const distance = (p) => Math.abs(x(p.round) - (this.#pointerX ?? width));
    const chosen = points.reduce((best, p) => (distance(p) <= distance(best) ? p : best));
    const roundsApart = Math.max(1, roundStep((last - first) * (30 + 7 * count(last).length) / (right - margin.left)));

    const trace = ({ key, kind }) => {
      const drawn = known(key);
      if (!drawn.length) return null;
      const path = drawn.map((p) => `${x(p.round).toFixed(1)},${y(p[key]).toFixed(1)}`).join(" ");
      return svg("g", { class: kind },
        svg("polygon", { points: `${x(drawn[0].round)},${bottom} ${path} ${x(drawn.at(-1).round)},${bottom}` }),
        svg("polyline", { points: path }),
        chosen[key] !== null && svg("circle", { cx: x(chosen.round), cy: y(chosen[key]), r: 3.5 }));
    };
    show(this.#plot, svg("svg", { width, height, role: "img", "aria-label": `${this.title}, rounds ${first} to ${last}` },
      axis.ticks.map((tick) => [
        svg("line", { class: "grid", x1: margin.left, x2: right, y1: y(tick), y2: y(tick) }),
        svg("text", { class: "value", x: margin.left - 8, y: y(tick) + 4 }, figure(tick)),
      ]),
      multiples(roundsApart, first, last).map((round) => svg("text", { x: x(round), y: height - 4 }, count(round))),
      this.lines.map(trace),
      this.#pointerX !== null && svg("line", { class: "cursor", x1: x(chosen.round), x2: x(chosen.round), y1: margin.top, y2: bottom })));
    show(this.#legend,
      this.lines.map(({ key, label, kind }) => el(`span.key.${kind}`, label, el("b", figure(chosen[key])))),
      el("span.at", `round ${count(chosen.round)}`, this.#pointerX !== null && ` · ${ago(chosen.age)}`),
      axis.log && el("span.scale", "log scale"));
  }
}
