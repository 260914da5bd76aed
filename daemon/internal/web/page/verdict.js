// The top of the page: is anything wrong, who is behind it, and what should the operator do?

import { el, set } from "./dom.js";
import { ago, count, duration, moment, note, plural, withCommands, words } from "./format.js";

const namesShown = 8;
const busySeconds = 3;
const stuckSeconds = 120; // as for /healthz

const clientsAre = (state) => (n) => `${n ? plural(n, "client") : "Clients"} ${n === 1 ? "is" : "are"} ${state}`;
const titles = {
  budget_warning: () => "Corruption is nearing the budget",
  budget_exceeded: () => "Corruption has exceeded the budget",
  client_suspect: clientsAre("suspect"),
  client_quarantined: clientsAre("in quarantine"),
  client_ignored: clientsAre("ignored"),
  client_left_out: clientsAre("left out"),
  clients_silent: clientsAre("silent"),
  round_stalled: () => "Training has stalled",
  diverging: () => "Training is diverging",
  step_rejected: () => "Steps are being rejected",
  training_paused: () => "Training is paused",
  state_write_failed: () => "The state cannot be saved",
  uplink_lost: () => "The uplink is down",
  gateway_quarantined: () => "This gateway is in quarantine",
  certificate_expiring: () => "The certificate expires soon",
  certificate_expired: () => "The certificate has expired",
};
const titleOf = (problem) => titles[problem.event]?.(problem.count) ?? words(problem.event);

const step = ({ purpose, command }) => el("p.step", purpose, el("code", command));

// card has what is wrong and who on one side, and what to do on the other.
const card = (level, title, facts, advice) =>
  el(`section.card.problem.${level}`, el("div", el("h3", title), facts), advice && el("div", advice));

const names = (first, total, rest = `${count(total - namesShown)} more`) => total > 0 && el("p.chips",
  first.slice(0, namesShown).map((name) => set(el("button.chip", name), { "data-find": name, title: "Find this client" })),
  total > namesShown && set(el("button.chip", `and ${rest}`), { "data-find": "" }));

function problemCards(problems, model, now) {
  const inspect = `robustgd status ${model}`;
  const given = new Set([inspect]); // each command is offered once
  return problems.map((p) => {
    const steps = p.steps.filter(({ command }) => !given.has(command) && given.add(command));
    return card(`${p.level}.past`, titleOf(p),
      [names(p.clients, p.count, p.event === "round_stalled" ? "others" : undefined), p.ts && note(`Raised ${ago(p.ts, now).replace("now", "just now")}: `, p.msg)],
      [p.advice && el("p", withCommands(p.advice)), (steps.length ? steps : [{ purpose: "For details", command: inspect }]).map(step)]);
  });
}

const neverHeard = (listing) => listing.groups.find((g) => g.standing === "never_heard") ?? { names: [], count: 0 };
const missing = ({ names: first, count: n }) => n > 0 && [note(`Enrolled, but never heard: ${count(n)}`), names(first, n)];

// startCard is for a model that has taken no step.
function startCard({ status, listing }, { urls, enrol }) {
  const facts = el("p", `It has ${count(status.have)} of the ${plural(status.need, "gradient")} that a round needs.`);
  return card("accent.past", listing.matches ? "Waiting for the first round" : "No client has connected yet", [facts, missing(neverHeard(listing))], [
    enrol && listing.matches < status.full && step({ purpose: "To enrol a client", command: "robustgd client add NAME --out NAME.json" }),
    el("p", "Start each client on the model ", el("code", status.model), enrol && ", with its credentials file", "."),
    urls.map((url, i) => step({ purpose: i ? "or at" : "From the daemon's machine, connect at", command: url })),
    !urls.length && note("Clients connect to the NATS server that nats.url names."),
  ]);
}

// calmCard is for a model that has trained, and has no active alert.
function calmCard({ status, listing }, othersAreFine) {
  if (status.state === "finished") {
    const command = `robustgd export ${status.model}${status.evaluation?.best ? " --best" : ""} --out model.safetensors`;
    return card("ok.past", "Training has finished", null, step({ purpose: "To save the model", command }));
  }
  const unheard = missing(neverHeard(listing));
  return card("ok.past", othersAreFine ? "Nothing is wrong" : "This model is fine", note("No alert is active."), unheard && el("div.quiet", unheard));
}

const checkService = [
  step({ purpose: "To see whether it runs", command: "systemctl status robustgd" }),
  step({ purpose: "To read its log", command: "journalctl -u robustgd -n 50" }),
];

// daemonCards report the trouble that raises no alert.
function daemonCards(data, model) {
  const writeError = !model?.problems.some((p) => p.event === "state_write_failed") && model?.details?.status.write_error;
  const hookError = model?.details?.status.notify_error;
  const stuck = model?.busy_seconds > stuckSeconds;
  return [
    !data.link_up && card("error", "No client can reach the daemon", note("It has no connection to the NATS server."), [el("p", "Check that server, and the network to it."), checkService[1]]),
    writeError && card("error", "A write to the disk is failing", note(writeError), el("p", "Free some space on that disk, or make it writable.")),
    hookError && card("warn", "Alerts are not reaching the hook", note(`${count(model.details.status.notify_waiting)} waiting: ${hookError}.`),
      el("p", "Check the hook, and its URL in the config. The daemon keeps trying.")),
    model?.busy_seconds > busySeconds && card(stuck ? "error" : "warn", `A step or a save has taken ${duration(model.busy_seconds)}`,
      note("The figures below are from before it."), stuck && step({ purpose: "If the disk is sound, restart", command: "systemctl restart robustgd" })),
    !model && card("warn", "There is no model to show", note("The daemon runs none now, as on a standby, or none that this credential covers.")),
  ].filter(Boolean);
}

function elsewhere(models) {
  return models.length > 0 && card(models.some((m) => m.problems[0].level === "error") ? "error.past" : "warn.past",
    models.length > 1 ? "Other models need a look" : "Another model needs a look",
    models.map((m) => el("p", set(el("a", m.name), { href: `#${m.name}` }), `: ${titleOf(m.problems[0])}`)));
}

export function verdict({ data, model, failure, heardAt, now }) {
  const own = model && problemCards(model.problems, model.name, now);
  if (failure) {
    const since = heardAt && note(`All below is how things stood at ${moment(heardAt)}.`);
    return [card("error", failure, [el("p", "It has stopped or frozen, or the way to it is cut."), since], checkService), own];
  }
  const trouble = [...daemonCards(data, model), ...(own ?? [])];
  const others = elsewhere(data.models.filter((m) => m !== model && m.problems.length));
  const details = model?.details;
  const starting = details?.status.steps === 0 && startCard(details, data.entrance);
  if (trouble.length || starting) return [trouble, others, starting];
  return [others, details ? calmCard(details, !others) : card("quiet", "Waiting for the daemon's report")];
}
