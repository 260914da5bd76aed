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

const names = (first, total) => total > 0 && el("p.chips",
  first.slice(0, namesShown).map((name) => set(el("button.chip", name), { "data-find": name, title: "Find this client" })),
  total > namesShown && set(el("button.chip", `and ${count(total - namesShown)} more`), { "data-find": "" }));

function problemCards(problems, model, now) {
  const inspect = `robustgd status ${model}`;
  const given = new Set([inspect]); // each command is offered once
  return problems.map((p) => {
    const steps = p.steps.filter(({ command }) => !given.has(command) && given.add(command));
    return card(`${p.level}.past`, titleOf(p),
      [names(p.clients, p.count), p.ts && note(`Raised ${ago(p.ts, now).replace("now", "just now")}: `, p.msg)],
      [p.advice && el("p", withCommands(p.advice)), (steps.length ? steps : [{ purpose: "For details", command: inspect }]).map(step)]);
  });
}

function connecting({ urls, enrol }, model) {
  return [
    enrol && step({ purpose: "To enrol a client", command: "robustgd client add NAME > NAME.json" }),
    el("p", enrol ? "Start each client with its credentials file" : "Start each client", " and the model ", el("code", model), "."),
    urls.length ? urls.map((url, i) => step({ purpose: i ? "or at" : "On the daemon's machine, connect at", command: url }))
      : note("Clients connect to the NATS server that nats.url names."),
  ];
}

// calmCard is for a model with no active alert.
function calmCard({ status, listing }, entrance, alone) {
  const unheard = listing.groups.find((g) => g.standing === "never_heard");
  const missing = unheard && [note(`Enrolled, but never heard: ${count(unheard.count)}`), names(unheard.first, unheard.count)];
  if (status.state === "finished") {
    const command = `robustgd export ${status.model}${status.evaluation?.best ? " --best" : ""} --out model.safetensors`;
    return card("ok.past", "Training has finished", null, step({ purpose: "To save the model", command }));
  }
  if (status.steps > 0) {
    const heard = listing.matches - (unheard?.count ?? 0);
    return card("ok.past", alone ? "Nothing is wrong" : "This model is fine", note(`No alert is active, and ${plural(heard, "client")} ${heard === 1 ? "is" : "are"} known.`),
      missing && el("div.quiet", missing));
  }
  const title = listing.matches ? "Waiting for the first round" : "No client has connected yet";
  const facts = [el("p", `${count(status.have)} of the ${plural(status.need, "gradient")} that it needs ${status.have === 1 ? "is" : "are"} in.`), missing];
  return card("accent.past", title, facts, connecting(entrance, status.model));
}

const checkService = [
  step({ purpose: "To see whether it runs", command: "systemctl status robustgd" }),
  step({ purpose: "To read its log", command: "journalctl -u robustgd -n 50" }),
];

// daemonCards report the trouble that raises no alert.
function daemonCards(data, model) {
  const writeError = !model?.problems.some((p) => p.event === "state_write_failed") && model?.details?.status.write_error;
  const stuck = model?.busy_seconds > stuckSeconds;
  return [
    !data.link_up && card("error", "No client can reach the daemon", note("It has no connection to the NATS server."), [el("p", "Check that server, and the network to it."), checkService[1]]),
    writeError && card("error", "A write to the disk is failing", note(writeError), el("p", "Free some space on that disk, or make it writable.")),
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

export function verdict({ data, model, failure, heardAt }) {
  const own = model && problemCards(model.problems, model.name, data.now);
  if (failure) {
    const since = heardAt && note(`All below is how things stood at ${moment(heardAt)}.`);
    return [card("error", failure, [el("p", "It has stopped or frozen, or the way to it is cut."), since], checkService), own];
  }
  const trouble = [...daemonCards(data, model), ...(own ?? [])];
  const others = elsewhere(data.models.filter((m) => m !== model && m.problems.length));
  return trouble.length ? [trouble, others] : [others, model.details && calmCard(model.details, data.entrance, !others)];
}
