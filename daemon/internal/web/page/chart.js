import { el, set, show, svg } from "./dom.js";
import { count, figure, moment } from "./format.js";

const margin = { top: 8, right: 10, bottom: 22, left: 52 };

// roundStep returns the least of 1, 2 or 5 times a power of ten that is at least step.
function roundStep(step) {
  const power = 10 ** Math.floor(Math.log10(step));
  return [1, 2, 5, 10].find((m) => m * power >= step) * power;
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step || 0);
}

// logAxis has no place for 0, so where that occurs it gets a line of its own below the scale.
function logAxis(values) {
  const positive = values.filter((v) => v > 0);
  const [floor, top] = [Math.log10(Math.min(...positive)), Math.log10(Math.max(...positive))];
  const step = Math.ceil((top - floor) / 4);
  const low = Math.floor(floor / step) * step;
  const high = Math.max(top, low + step);
  const gap = positive.length < values.length ? 0.15 : 0;
  const ticks = multiples(step, low, high).map((exponent) => 10 ** exponent);
  return { ticks: gap ? [0, ...ticks] : ticks, log: true, height: (v) => (v > 0 ? gap + ((1 - gap) * (Math.log10(v) - low)) / (high - low) : 0) };
}

// linearAxis fits the values, but no closer than its labels' three digits can tell apart.
function linearAxis(values, fromZero) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const room = Math.max(0.06 * (most - least), 0.025 * Math.abs(most)) || 1;
  const low = fromZero ? 0 : Math.max(least - room, least < 0 ? -Infinity : 0);
  const high = most + room;
  return { ticks: multiples(roundStep((high - low) / 5), low, high), height: (v) => (v - low) / (high - low) };
}

// valueAxis returns ticks, and a function from a value to its height, from 0 to 1. It is logarithmic if a linear
// one would flatten the limit, or without one any value.
function valueAxis(values, limit) {
  const mustShow = limit === undefined ? values : [limit];
  const flattened = Math.min(...values) >= 0 && Math.max(...values) > 50 * Math.min(...mustShow.filter((v) => v > 0));
  return flattened ? logAxis(values) : linearAxis(values, limit !== undefined);
}

// Chart draws lines against the round, and reads out the point that the pointer or the arrow keys choose, or else the last.
export class Chart {
  #points = [];
  #best;
  #cursor = null; // a round
  #roundAt = () => null;
  #legend = el("p.legend");
  #plot = set(el("div.plot"), { tabindex: 0, role: "group" });

  // A line is {key, label, kind}: a field of the points, its name, and a class. The first is a limit for any others.
  constructor(card, lines, whenEmpty) {
    Object.assign(this, { lines, whenEmpty, title: card.querySelector("h3").textContent });
    card.append(this.#legend, set(this.#plot, { "aria-label": `${this.title}: the arrow keys read out its points` }));
    for (const type of ["pointerdown", "pointermove"]) {
      this.#plot.addEventListener(type, (event) => this.#point(this.#roundAt(event.clientX - this.#plot.getBoundingClientRect().left)));
    }
    for (const type of ["pointerleave", "blur"]) this.#plot.addEventListener(type, () => this.#point(null));
    this.#plot.addEventListener("keydown", (event) => {
      const at = this.#points.indexOf(this.#chosen());
      const next = this.#points[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: this.#points.length - 1 }[event.key]];
      if (!next) return;
      event.preventDefault();
      this.#point(next.round);
    });
    this.#plot.addEventListener("focus", () => (this.#legend.ariaLive = "polite"));
    this.#plot.addEventListener("blur", () => (this.#legend.ariaLive = "off"));
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
  }

  // best is a {round, value} to mark.
  update(points, best) {
    this.#points = points.filter((p) => this.lines.some(({ key }) => Number.isFinite(p[key])));
    this.#best = best;
    this.#draw();
  }

  #point(round) {
    this.#cursor = round;
    this.#draw();
  }

  #chosen() {
    const distance = (p) => Math.abs(p.round - this.#cursor);
    return this.#cursor === null ? this.#points.at(-1) : this.#points.reduce((best, p) => (distance(p) <= distance(best) ? p : best), this.#points[0]);
  }

  #draw() {
    const points = this.#points;
    const known = (key) => points.filter((p) => Number.isFinite(p[key]));
    const valuesOf = ({ key }) => known(key).map((p) => p[key]);
    if (!this.#plot.clientWidth) return; // hidden
    if (!points.length) {
      show(this.#legend);
      show(this.#plot, el("p.empty", this.whenEmpty));
      return;
    }

    const { clientWidth: width, clientHeight: height } = this.#plot;
    const [right, bottom] = [width - margin.right, height - margin.bottom];
    const last = points.at(-1).round;
    const first = Math.min(points[0].round, last - 1);
    const axis = valueAxis(this.lines.flatMap(valuesOf), this.lines.length > 1 ? Math.max(...valuesOf(this.lines[0])) : undefined);
    const x = (round) => margin.left + ((round - first) / (last - first)) * (right - margin.left);
    const y = (value) => bottom - axis.height(value) * (bottom - margin.top);
    this.#roundAt = (at) => first + ((at - margin.left) / (right - margin.left)) * (last - first);
    const chosen = this.#chosen();
    const pointing = this.#cursor !== null;
    const best = points.some((p) => p.round === this.#best?.round) && this.#best;
    const roundsApart = Math.max(1, roundStep((last - first) * (30 + 7 * count(last).length) / (right - margin.left)));

    const trace = ({ key, kind }) => svg("g", { class: kind },
      svg("polyline", { points: known(key).map((p) => `${x(p.round).toFixed(1)},${y(p[key]).toFixed(1)}`).join(" ") }),
      Number.isFinite(chosen[key]) && svg("circle", { cx: x(chosen.round), cy: y(chosen[key]), r: 3.5 }));
    show(this.#plot, svg("svg", { width, height, role: "img", "aria-label": `${this.title}, rounds ${first} to ${last}` },
      axis.ticks.map((tick) => [
        svg("line", { class: "grid", x1: margin.left, x2: right, y1: y(tick), y2: y(tick) }),
        svg("text", { class: "value", x: margin.left - 8, y: y(tick) + 4 }, figure(tick)),
      ]),
      multiples(roundsApart, Math.max(first, 0), last).map((round) => svg("text", { x: x(round), y: height - 4 }, count(round))),
      this.lines.map(trace),
      best && svg("circle", { class: "best", cx: x(best.round), cy: y(best.value), r: 6 }),
      pointing && svg("line", { class: "cursor", x1: x(chosen.round), x2: x(chosen.round), y1: margin.top, y2: bottom })));
    show(this.#legend,
      this.lines.map(({ key, label, kind }) => el(`span.key.${kind}`, label, el("b", figure(chosen[key])))),
      el("span.at", `round ${count(chosen.round)}`),
      el("span.scale", pointing ? moment(chosen.ts) : axis.log && "log scale"));
  }
}
