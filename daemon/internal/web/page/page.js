import { Chart } from "./chart.js";
import { el, set, show } from "./dom.js";
import { count, moment } from "./format.js";
import * as parts from "./panel.js";

const refreshMs = 1000;
const giveUpMs = 10_000;
const busySeconds = 3;
// fetch refuses an address with a user and password in it, which a relative one would inherit.
const source = new URL("page.json", location.origin + location.pathname);

const byId = (id) => document.getElementById(id);
const charts = [
  new Chart(byId("budget-chart"), [{ key: "budget", label: "budget ", kind: "limit" }, { key: "spent", label: "spent ", kind: "spent" }]),
  new Chart(byId("loss-chart"), [{ key: "loss", kind: "loss" }], "The clients send no loss with their gradients."),
  new Chart(byId("norm-chart"), [{ key: "gradient_norm", kind: "norm" }], "No step has been applied."),
];

let data = null;
let heardAt = null;
let failure = null;
let firstShown = null; // the model that needed a look when the page opened

function notices(model) {
  const notice = (level, text) => el(`p.notice.${level}`, text);
  if (failure) return notice("error", [failure, heardAt && ` This is how things stood at ${moment(heardAt)}.`]);
  const writeError = model?.panel?.status.write_error;
  return [
    !data.link_up && notice("error", "The daemon has no connection to the NATS server, so no client can reach it."),
    writeError && notice("error", `A write to the disk is failing: ${writeError}`),
    model?.busy_seconds > busySeconds && notice("warn", `A step or a save has been going on for ${count(Math.round(model.busy_seconds))} s. These figures are from before it.`),
    !model && notice("warn", "There is no model to show: the daemon runs none now, or none that this credential covers."),
  ];
}

function tab(model, chosen) {
  const link = el(`a.${model.panel ? parts.gravest(model.panel) : "warn"}`, model.name);
  return set(link, { href: `#${model.name}`, title: model.name, "aria-current": model === chosen });
}

function render() {
  const models = data?.models ?? [];
  const troubled = models.find((m) => m.panel?.active.length);
  firstShown ??= troubled?.name ?? models[0]?.name;
  const named = (name) => models.find((m) => m.name === name);
  const model = named(location.hash.slice(1)) ?? named(firstShown) ?? models[0];
  document.body.classList.toggle("stale", failure !== null);
  show(byId("connection"), failure ? el("span.error", "offline") : el("span.ok", "live"));
  show(byId("notices"), notices(model));
  show(byId("models"), models.length > 1 && models.map((m) => tab(m, model)));
  show(byId("footer"), data && `robustgd ${data.version} · read-only`);

  const panel = model?.panel;
  byId("model").hidden = !panel;
  if (!panel) return;
  document.title = `${failure || troubled ? "⚠ " : ""}${model.name} · robustgd`;
  for (const part of ["headline", "spent", "round", "exposure", "bounds", "clients", "alerts"]) show(byId(part), parts[part](panel));

  const { whole, recent } = panel.series;
  byId("span").hidden = !whole.length;
  const points = whole.length && byId("span").querySelector(":checked").value === "whole" ? whole : recent;
  for (const chart of charts) chart.update(points);
}

async function refresh() {
  try {
    const response = await fetch(source, { signal: AbortSignal.timeout(giveUpMs) });
    if (response.ok) [data, heardAt, failure] = [await response.json(), Date.now(), null];
    else failure = `The daemon refuses this page (HTTP ${response.status}).`;
  } catch {
    failure = "The daemon does not answer.";
  }
  // A browser draws no frames for a hidden page, which so asks for nothing.
  setTimeout(() => requestAnimationFrame(refresh), refreshMs);
  render();
}

await refresh();
addEventListener("hashchange", render);
byId("span").addEventListener("change", render);
