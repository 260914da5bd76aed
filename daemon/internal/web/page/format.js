import { el } from "./dom.js";

const digits = (notation) => new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation });
const plain = digits("standard");
const scientific = digits("scientific");

// The daemon sends null for a number that is unknown or infinite.
export function figure(value) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  return size === 0 || (size >= 1e-3 && size < 1e6) ? plain.format(value) : scientific.format(value).toLowerCase();
}

export const count = (n) => n.toLocaleString("en");

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const words = (event) => event.replaceAll("_", " ");

export const moment = (timestamp) =>
  new Date(timestamp).toLocaleString(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" });

export function duration(seconds) {
  const [unit, length] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.round(seconds / length)}\u00a0${unit}`;
}

// ago rounds the first seconds away, so that a busy fleet's times hold still.
export function ago(timestamp, now) {
  const seconds = (now - Date.parse(timestamp)) / 1000;
  return seconds < 5 ? "now" : `${duration(seconds)} ago`;
}

export const chip = (level, ...text) => el(`span.chip.${level}`, text);

export const note = (...text) => el("p.note", text);

// withCommands sets off what the daemon's own advice has between backticks.
export const withCommands = (text) => text.split("`").map((part, i) => (i % 2 ? el("code", part) : part));
