import { Chart } from "./chart.js";
import { ClientList } from "./clients.js";
import { ask, noAnswer } from "./daemon.js";
import { byId, el, set, show } from "./dom.js";
import * as cards from "./panel.js";
import { verdict } from "./verdict.js";

const refreshMs = 1000;
const overdueMs = 2000; // a daemon that runs answers within 0.75 s, however long a step takes
const recentRounds = 300;

const charts = [
  new Chart(byId("budget-chart"), [{ key: "budget", label: "budget ", kind: "limit" }, { key: "spent", label: "spent ", kind: "spent" }], "There is no budget yet."),
  new Chart(byId("loss-chart"), [{ key: "loss", kind: "loss" }], "The clients send no loss with their gradients."),
  new Chart(byId("norm-chart"), [{ key: "gradient_norm", kind: "norm" }], "No step has been applied."),
];
const metricChart = new Chart(byId("metric-chart"), [{ key: "value", kind: "metric" }], "None of these rounds was scored.");
const clients = new ClientList();

let data = null;
let heardAt = null;
let failure = null;
let firstShown = null; // the model that most needed a look when the page opened

const levelOf = (model) => model.problems[0]?.level ?? "ok";

function openModel() {
  const models = data?.models ?? [];
  const named = (name) => models.find((m) => m.name === name);
  const at = (level) => models.find((m) => levelOf(m) === level);
  firstShown ??= (at("error") ?? at("warn") ?? models[0])?.name;
  return named(location.hash.slice(1)) ?? named(firstShown) ?? models[0];
}

const tab = (model, open) =>
  set(el(`a.${failure ? "quiet" : levelOf(model)}`, model.name), { href: `#${model.name}`, title: model.name, "aria-current": model === open });

function drawCharts({ history, status: { steps, evaluation } }) {
  byId("charts").hidden = !steps;
  byId("span").hidden = history.length <= recentRounds;
  const rows = byId("span").querySelector(":checked").value === "whole" ? history : history.slice(-recentRounds);
  const best = evaluation?.best;
  const metrics = [...new Set([best?.metric ?? [], Object.keys(evaluation?.metrics ?? {}).sort()].flat())];
  byId("metric-chart").hidden = !metrics.length;
  show(byId("metric"), metrics.map((name) => set(el("option", name), { value: name })));
  const metric = byId("metric").value;
  metricChart.update(rows.map(({ round, ts, metrics }) => ({ round, ts, value: metrics?.[metric] })), best?.metric === metric ? best : null);
  for (const chart of charts) chart.update(rows);
}

function render() {
  const model = openModel();
  const details = model?.details;
  const now = data && Date.parse(data.now) + Date.now() - heardAt; // by the daemon's clock
  document.body.classList.toggle("stale", failure !== null);
  show(byId("connection"), failure ? el("span.error", "offline") : el("span.ok", "live"));
  show(byId("models"), data?.models.length > 1 && data.models.map((m) => tab(m, model)));
  show(byId("title"), details && cards.title(details, model.problems).slice(0, failure ? 1 : 2));
  show(byId("verdict"), verdict({ data, model, failure, heardAt, now }));
  show(byId("spoken"), byId("verdict").querySelector("h3")?.textContent);
  show(byId("footer"), data && `robustgd ${data.version} · read-only`);
  document.title = `${byId("verdict").querySelector(".error, .warn") ? "⚠ " : ""}${model ? `${model.name} · ` : ""}robustgd`;

  byId("model").hidden = !details;
  if (!details) return;
  for (const id of ["round", "speed", "quality", "spent", "alerts", "exposure", "bounds", "about"]) show(byId(id), cards[id](details, model.problems, now));
  drawCharts(details);
  clients.update(model.name, details.listing, now);
}

async function refresh() {
  const overdue = setTimeout(() => {
    failure ??= noAnswer;
    render();
  }, overdueMs);
  try {
    const model = openModel()?.name ?? "";
    const fresh = await ask("page.json", { model }, () => clearTimeout(overdue));
    if (model && model !== openModel()?.name) return; // the user has moved on
    [data, heardAt, failure] = [fresh, Date.now(), null];
  } catch (error) {
    clearTimeout(overdue);
    failure = error.message;
  }
  render();
}

async function keepFresh() {
  // A browser draws no frames for a hidden page, which so asks for nothing.
  await refresh().finally(() => setTimeout(() => requestAnimationFrame(keepFresh), refreshMs));
}

await keepFresh();
addEventListener("hashchange", refresh);
for (const id of ["span", "metric"]) byId(id).addEventListener("change", render);
