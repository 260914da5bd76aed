// The list of clients. The daemon searches and pages it, so the fleet's size costs the browser nothing.

import { ask } from "./daemon.js";
import { byId, el, set, show } from "./dom.js";
import { ago, chip, count, figure, note, words } from "./format.js";

const levels = { quarantined: "error", never_heard: "quiet", fine: "ok", unseen: "quiet" };
const levelOf = (standing) => levels[standing] ?? "warn";
const meanings = {
  ignored: "the aggregator keeps almost none of its gradients",
  left_out: "its gradients come too late for their rounds",
  unseen: "revoked, or last heard before an upgrade or a restore",
};

const percent = (share) => `${figure(Math.round(1e4 * share) / 100)}%`;

function row(client, now) {
  const refusals = Object.entries(client.refused).sort();
  const causes = [
    client.reason ?? meanings[client.standing],
    refusals.length && `refused: ${refusals.map(([code, n]) => `${count(n)} ${code}`).join(", ")}`,
  ].filter(Boolean);
  const unseen = client.standing === "never_heard" ? "never" : "–";
  return el("tbody",
    el("tr",
      set(el("th", el("span.name", client.name), " ", client.standing !== "fine" && chip(levelOf(client.standing), words(client.standing))), { scope: "row" }),
      el("td", client.last_seen ? ago(client.last_seen, now) : unseen),
      el("td", percent(client.share)),
      el("td.wide", count(client.accepted)),
      el("td.wide", figure(client.spent))),
    causes.length > 0 && el("tr", set(el("td.note", causes.join("; ")), { colspan: 3 })));
}

const heading = () => el("thead", el("tr",
  el("th", "Name"), el("th", "Last seen"), set(el("th", "Share"), { title: "Its part of the recent steps" }), el("th.wide", "Accepted"), el("th.wide", "Spent")));

export class ClientList {
  #model = null;
  #now = null;
  #whole = null; // the first page of all clients, which comes with the model's details
  #shown = null;
  #only = "";
  #pages = []; // the last client of each page before this one
  #asking = false;

  constructor() {
    const find = byId("find");
    find.addEventListener("input", () => this.#filter(this.#only));
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === find) return;
      event.preventDefault();
      find.focus();
    });
    addEventListener("click", ({ target: { dataset, ariaDisabled } }) => {
      if (dataset.find !== undefined) {
        find.value = dataset.find;
        this.#filter("");
        find.focus();
        byId("fleet").scrollIntoView();
      } else if (dataset.only !== undefined) this.#filter(dataset.only);
      else if (dataset.turn && ariaDisabled === "false") this.#turn(dataset.turn === "next");
    });
  }

  update(model, listing, now) {
    if (model !== this.#model) [this.#only, this.#pages] = ["", []];
    [this.#model, this.#whole, this.#now] = [model, listing, now];
    this.#load();
  }

  #filter(only) {
    [this.#only, this.#pages] = [only, []];
    this.#load();
  }

  #turn(forward) {
    const { standing, name } = this.#shown.clients.at(-1) ?? {};
    if (!forward) this.#pages.pop();
    else if (name !== this.#pages.at(-1)?.name) this.#pages.push({ standing, name });
    this.#load();
  }

  #query() {
    const text = byId("find").value;
    return text || this.#only || this.#pages.length ? String(new URLSearchParams({ model: this.#model, text, only: this.#only, ...this.#pages.at(-1) })) : null;
  }

  // load keeps one search under way at most, and follows it with another if the user has typed on.
  async #load() {
    const query = this.#query();
    if (!query) return this.#draw(this.#whole);
    if (this.#asking) return;
    this.#asking = true;
    const answer = await ask("clients.json", query).catch((error) => error);
    this.#asking = false;
    if (query !== this.#query()) this.#load();
    else if (answer instanceof Error) show(byId("clients"), el("p.empty", `${answer.message}, so there is no search.`));
    else this.#draw(answer);
  }

  #draw(listing) {
    const { groups, clients, before, matches } = (this.#shown = listing);
    const filter = (only, level, label, n) =>
      set(el(`button.chip.${level}`, `${label} ${count(n)}`), { "data-only": only, "aria-pressed": only === this.#only });
    const emptied = this.#only && !groups.some((g) => g.standing === this.#only) ? [{ standing: this.#only, count: 0 }] : [];
    show(byId("standings"), filter("", "quiet", "all", groups.reduce((sum, g) => sum + g.count, 0)),
      [...groups, ...emptied].map((g) => filter(g.standing, levelOf(g.standing), words(g.standing), g.count)));
    show(byId("clients"), clients.length ? el("table", heading(), clients.map((c) => row(c, this.#now)))
      : el("p.empty", this.#query() ? "No client matches." : "No client is enrolled, and none has been heard."));

    const last = before + clients.length;
    const turn = (to, label, possible) => set(el("button", label), { "data-turn": to, "aria-disabled": !possible });
    show(byId("pager"), (clients.length < matches || this.#pages.length > 0) && [
      note(`${count(Math.min(before + 1, last))} to ${count(last)} of ${count(matches)}`),
      turn("back", "Previous", this.#pages.length > 0), turn("next", "Next", last < matches),
    ]);
  }
}
