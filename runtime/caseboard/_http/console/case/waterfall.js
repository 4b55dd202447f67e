// Turns against time: waiting, each attempt, and the steps inside.

import { h, redraw, sync } from "../lib/dom.js";
import { duration, now, partOf } from "../lib/format.js";
import { badge, empty, facts, toneOf } from "../parts/feedback.js";
import { pager } from "../parts/paging.js";
import { chips, entryFold } from "./model.js";

const MOST_MARKS = 60;

export function waterfallTab(_, signal) {
  const [list, axis] = [h("ol.waterfall"), h("div")];
  let model, shown = [];
  const key = (turn) => [turn.id, turn.state, turn.attempts, model.stepsOf.get(turn.id)?.length, turn.posts.length].join();
  const pages = pager(100, "turns", (turns) => {
    shown = turns;
    sync(list, turns, key, (turn) => row(turn, model));
    rescale();
  });

  // Bars hold their own times, and the list its scale, so a growing case redraws no row.
  function rescale() {
    if (!shown.length) return redraw(axis, null, () => empty("No turns", "No agent has been woken."));
    const from = Math.min(...shown.map((turn) => turn.scheduled_at)) - model.opened_at;
    const to = Math.max(...shown.map((turn) => turn.ended_at ?? Math.max(now(), turn.scheduled_at))) - model.opened_at;
    const span = Math.max(to - from, 0.001);
    for (const [name, value] of Object.entries({ from, span, now: to })) list.style.setProperty(`--${name}`, value);
    const ticks = [0, 0.5, 1].map((share) => h("span", duration(from + span * share)));
    redraw(axis, [from, span], () => h("div.scale", legend(), h("div.axis", ticks)));
  }
  const ticking = setInterval(() => shown.some((turn) => turn.ended_at === null) && rescale(), 1000);
  signal.addEventListener("abort", () => clearInterval(ticking));

  function update(next, target) {
    model = next;
    pages.update(model.turns, model.turns.findIndex(({ id }) => id === target));
  }
  return { node: h("div", pages.node, axis, list), update };
}

const legend = () =>
  h("div.legend", Object.entries({ waiting: "wait", ran: "good", failed: "bad", step: "step" }).map(([text, tone]) => h("span", h(`i.${tone}`), text)));

function row(turn, model) {
  const [attempts, steps] = [model.attemptsOf.get(turn.id) ?? [], model.stepsOf.get(turn.id) ?? []];
  const bar = (tone, start, end, title) =>
    h(`i.${tone}`, { title, "--start": start - model.opened_at, "--end": end === null ? "var(--now)" : end - model.opened_at });
  const bars = [
    bar("wait", turn.scheduled_at, turn.ended_at),
    attempts.slice(-MOST_MARKS).map((each) => bar(toneOf(each.outcome), each.started_at, each.ended_at, `Attempt ${each.number}: ${each.outcome}`)),
    steps.filter((step) => step.at >= turn.scheduled_at).slice(0, MOST_MARKS)
      .map((step) => bar("step", Math.max(step.at - step.seconds, turn.started_at), step.at, step.name)),
  ];
  const head = [
    h("span.who", h("strong", turn.agent), h("span", partOf(turn.id)), turn.attempts > 1 && h("span", `${turn.attempts} tries`)),
    h("span.track", bars),
    h("span.at", turn.state === "finished" ? duration(turn.ended_at - turn.started_at) : badge(turn.state)),
  ];
  const content = () => [
    facts(`round ${turn.round}`, turn.started_at && `waited ${duration(turn.started_at - turn.scheduled_at)} for a worker`),
    attempts.map(attemptView),
    turn.error && turn.error !== attempts.findLast((each) => each.error)?.error && h("pre", turn.error),
    chips("Inputs", turn.inputs, model),
    chips("Steps", steps.map(({ id }) => id), model),
    chips("Posts", turn.posts, model),
  ];
  return h("li", { id: turn.id, tabindex: -1 }, entryFold(head, content));
}

function attemptView({ number, outcome, worker, started_at, ended_at, error }) {
  return [
    facts(h("strong", `Attempt ${number}`), badge(outcome), ended_at && duration(ended_at - started_at), h("code", worker)),
    error && h("pre", error),
  ];
}
