// Each function here turns a model's panel into the nodes of one part of the page.

import { el, set } from "./dom.js";
import { count, figure, moment, plural, withCommands, words } from "./format.js";

const namesShown = 8;

const chip = (level, ...text) => el(`span.chip.${level}`, text);
const big = (value, unit) => el("p.big", value, unit && el("small", ` ${unit}`));
const note = (...text) => el("p.note", text);
const meter = (level, value, max, label) => set(el(`progress.${level}`), { value, max, "aria-label": label });

// gravest returns the level of the worst active alert.
export const gravest = ({ active }) => ["error", "warn"].find((level) => active.some((a) => a.level === level)) ?? "ok";

export function headline({ status, active }) {
  const describe = (a) => chip(a.level, words(a.event), a.count > 1 && ` × ${a.count}`);
  return [
    el("div.title", el("h2", status.model), el(`span.state.${status.state}`, status.state),
      el("div.chips", active.length ? active.map(describe) : chip("ok", "no active alert"))),
    note([plural(status.size, "value"), plural(status.steps, "step"),
      status.upstream ? `gateway, uplink ${status.upstream.state}` : `step size ${figure(status.step_size)}`, status.protection].join(" · ")),
  ];
}

export function spent({ status, active }) {
  const level = active.find((a) => a.event.startsWith("budget_"))?.level ?? "ok";
  const share = status.budget ? (status.spent ?? Infinity) / status.budget : 0;
  const amount = share >= 10 ? `${figure(share)} times` : `${Math.round(100 * share)}% of`;
  return [
    el("h3", "Spent"),
    big(figure(status.spent), status.budget !== null && `of ${figure(status.budget)}`),
    meter(level, Math.min(share, 1), 1, "Share of the budget that is spent"),
    note(status.spent === 0 ? "No evidence of corruption, which does not prove a clean fleet." : `There is evidence of corruption worth ${amount} the budget.`),
  ];
}

function awaited({ state, have, need, waiting_for: names, write_error: writeError }) {
  if (writeError && state === "waiting") return "Waiting for the disk.";
  if (state === "paused") return "Paused: gradients are refused.";
  if (state === "finished") return "Training has finished.";
  const short = have < need && `Needs ${count(need - have)} more to close. `;
  if (!names.length) return short || "Enough to close.";
  return [short, "Waiting for ", el("span.names", names.slice(0, namesShown).join(", ")), names.length > namesShown && " and others", "."];
}

export const round = ({ status }) => [
  el("h3", `Round ${count(status.round)}`),
  big(count(status.have), `of ${plural(status.full, "gradient")}`),
  meter("accent", status.have, status.full, "Gradients in the open round"),
  note(awaited(status)),
];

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

function standing(client) {
  if (client.quarantined) return chip("error", "quarantined");
  if (client.suspect) return chip("warn", "suspect");
  if (client.left_out) return chip("warn", "left out");
  return client.ignored && chip("warn", "ignored");
}

export function clients({ status, order }) {
  if (!order.length) return el("p.empty", "No client has been heard from.");
  const rows = order.map((name) => {
    const client = status.clients[name];
    const refusals = Object.entries(client.refused);
    const causes = [client.reason, refusals.length && `refused: ${refusals.map(([code, n]) => `${count(n)} ${code}`).join(", ")}`].filter(Boolean);
    return el("tbody",
      el("tr",
        set(el("th", el("span.name", name), " ", standing(client)), { scope: "row" }),
        el("td", count(client.accepted)),
        el("td", count(refusals.reduce((sum, [, n]) => sum + n, 0))),
        el("td", `${figure(Math.round(1e4 * client.share) / 100)}%`),
        el("td", figure(client.spent))),
      causes.map((cause) => el("tr", set(el("td.note", cause), { colspan: 5 }))));
  });
  const unlisted = status.known_clients - order.length;
  return [
    el("table", el("thead", el("tr", ["Name", "Accepted", "Refused", "Share", "Spent"].map((title) => el("th", title)))), rows),
    unlisted > 0 && note(`And ${count(unlisted)} more, which need a look less.`),
  ];
}

export function alerts({ alerts, alerts_error: error }) {
  if (error) return el("p.empty", `The alerts cannot be read: ${error}`);
  if (!alerts.length) return el("p.empty", "No alerts.");
  const isLatestAdvice = (a) => alerts.findLast((other) => other.action === a.action) === a;
  // A message can quote a client, so only the action may show a command.
  return el("ol", alerts.toReversed().map((a) =>
    el(`li.${a.level}`,
      el("p.heading", el("b", words(a.event)), el("span.at", `round ${count(a.round)} · ${moment(a.ts)}`)),
      el("p.message", a.msg),
      a.level !== "info" && isLatestAdvice(a) && note(withCommands(a.action)))));
}
