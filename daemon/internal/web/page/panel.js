// Each function here turns a model's details into the nodes of one card.

import { el, set } from "./dom.js";
import { ago, count, duration, figure, moment, note, plural, withCommands, words } from "./format.js";

const paceRounds = 20;

const big = (value, unit) => el("p.big", value, unit && el("small", ` ${unit}`));
const meter = (level, value, max, label) => set(el(`progress.${level}`), { value, max, "aria-label": label });
const line = (...text) => el("p.note.line", text);

export function title({ status }, problems) {
  // Every round waits for somebody. That is news only before the first step, or once it has raised an alert.
  const routine = status.state === "waiting" && status.steps > 0 && !status.write_error && !problems.some((p) => p.event === "round_stalled");
  return [el("h2", status.model), el("span.state", routine ? "training" : status.state)];
}

export const about = ({ status }) => [plural(status.size, "value"), plural(status.steps, "step"),
  status.upstream ? `gateway, uplink ${status.upstream.state}` : `step size ${figure(status.step_size)}`, status.protection].join(" · ");

function pace(history) {
  const rows = history.slice(-paceRounds);
  const times = rows.slice(1).map((row, i) => (Date.parse(row.ts) - Date.parse(rows[i].ts)) / 1000 / (row.round - rows[i].round));
  const median = times.sort((a, b) => a - b)[times.length >> 1];
  if (median === undefined) return null;
  if (median < 0.01) return "Over 100 rounds a second"; // the history has whole milliseconds
  return median < 0.9 ? `${Number((1 / median).toPrecision(2))} rounds a second` : `A round every ${duration(median)}`;
}

function awaited({ state, have, need, waiting_for: names, write_error: writeError }) {
  if (writeError && state === "waiting") return "Waiting for the disk";
  if (state === "paused") return "Paused";
  if (state === "finished") return "Finished";
  if (names.length) return `Waiting for ${names.join(", ")}`;
  return have < need ? `Needs ${count(need - have)} more to close` : "Enough to close";
}

export const round = ({ status }) => [
  el("h3", `Round ${count(status.round)}`),
  big(count(status.have), `of ${count(status.full)} in`),
  meter("accent", status.have, status.full, "Gradients in the open round"),
  line(awaited(status)),
];

export const speed = ({ history, stepped, since_step: age }) => [
  el("h3", stepped ? "Since the last step" : "No step since the start"),
  big(duration(age)),
  note(pace(history) ?? "No pace yet"),
];

export function quality({ status: { evaluation, loss } }) {
  const best = evaluation?.best;
  const name = best?.metric ?? Object.keys(evaluation?.metrics ?? {}).sort()[0];
  if (name === undefined) return [el("h3", "Loss"), big(figure(loss)), note("As the clients report it")];
  return [
    el("h3.line", name),
    big(figure(evaluation.metrics[name]), name in evaluation.rounds && `at round ${count(evaluation.rounds[name])}`),
    note(best ? `Best: ${figure(best.value)} at round ${count(best.round)}` : "No best model is kept yet"),
  ];
}

export function spent({ status }, problems) {
  const level = problems.find((p) => p.event.startsWith("budget_"))?.level ?? "ok";
  const share = status.budget ? (status.spent ?? Infinity) / status.budget : 0;
  const amount = share >= 2 ? `${figure(share)} times` : `${Math.round(100 * share)}% of`;
  return [
    el("h3", "Corruption spent"),
    big(figure(status.spent), status.budget !== null && `of ${figure(status.budget)}`),
    meter(level, Math.min(share, 1), 1, "Share of the budget that is spent"),
    note(status.spent === 0 ? "No evidence of any" : `${amount} the budget`),
  ];
}

export const exposure = ({ status }) => [
  el("h3", "Exposure"),
  big(figure(status.exposure)),
  note(status.exposure_reason ? withCommands(status.exposure_reason) : "The most that can have reached the model, if no more clients lied than it tolerates. Honest fleets have some."),
  status.exposure_note && note(`Here ${status.exposure_note}.`),
];

export function bounds({ status: { bounds: b } }) {
  const title = el("h3", "Error bounds on f(x) − f*");
  if (b.declared_reason && b.declared_reason === b.observed_reason) return [title, big("None"), note(withCommands(b.declared_reason))];
  const confidence = b.confidence ? `, with a chance of ${figure(100 * b.confidence)}%` : "";
  const row = (name, value, reason, premise) => [
    el("p.bound", name, el("b", reason ? "none" : `≤ ${figure(value)}`)),
    note(reason ? withCommands(reason) : premise),
  ];
  return [
    title,
    row("Declared", b.declared, b.declared_reason, `if corruption kept within the budget${confidence}`),
    row("Observed", b.observed, b.observed_reason, "from the reference, or else the exposure"),
  ];
}

export function alerts({ alerts, alerts_error: error }, problems, now) {
  if (error) return el("p.empty", `The alerts cannot be read: ${error}`);
  if (!alerts.length) return el("p.empty", "No alerts.");
  // An alert about a lasting state has its advice at the top of the page, for as long as that holds.
  const advises = (a) => ["rolled_back", "clients_identical", "client_unusual"].includes(a.event) && alerts.find((other) => other.event === a.event) === a;
  // A message can quote a client, so only the action may show a command.
  return el("ol", alerts.map((a) =>
    el(`li.${a.level}`,
      el("p.heading", el("b", words(a.event)), set(el("span.at", a.by && `by ${a.by} · `, `round ${count(a.round)} · ${ago(a.ts, now)}`), { title: moment(a.ts) })),
      el("p.message", a.msg),
      advises(a) && note(withCommands(a.action)))));
}
