// An explanation: the outcome, the funnel, and then the winner's score or the remedies.

import { hostLink } from "./address.js";
import { bar, counted, el, number, row } from "./dom.js";

export function questionView({ flavor, count, zone, image, group, host }) {
  const terms = { "in zone": zone, "with image": image, "in group": group, "judging host": host };
  return [
    `${count ?? 1} × `, el("b", flavor),
    Object.entries(terms).map(([words, name]) => name && [`, ${words} `, el("b", name)]),
  ];
}

export function explanationView(explanation) {
  const { count, room_for: room, funnel, winner, refusal, remedies, verdicts } = explanation;
  const refused = room < count;
  return [
    refused
      ? el("p", el("b.bad", "No valid host."), room > 0 && ` There is room for ${room} of ${count}.`)
      : el("p", el("b.good", count > 1 ? `All ${number(count)} fit.` : "It fits."),
        winner && [" The best host is ", hostLink(winner.node), "."]),
    refused && !funnel.steps.length && el("p", refusal),
    funnelView(funnel),
    remedies.length > 0 && el("div", el("h3", "What would make it fit"), el("ul",
      remedies.map(({ text, examples }) => el("li", text,
        examples.slice(0, 2).map((name, place) => [place ? ", " : ": ", hostLink(name)]))))),
    explanation.make_room && el("p", `${counted(explanation.make_room.moves, "move")} would make room.`),
    !refused && winner?.scores.length > 0 && scoresView(winner),
    verdicts.map(verdictView),
  ];
}

function funnelView({ hosts, steps, left }) {
  const whole = Math.max(hosts, 1);
  let remaining = hosts;
  return el(
    "table.figures.funnel",
    row("All hosts", bar(hosts / whole), number(hosts)),
    steps.map(({ code, text, removed }) => {
      remaining -= removed;
      const line = row(text, bar(remaining / whole, removed / whole), `−${number(removed)}`);
      line.title = code;
      return line;
    }),
    row(el("b", "Left"), bar(left / whole), el("b", number(left))),
  );
}

function scoresView({ score, scores }) {
  return el("div", el("h3", `Its score is ${number(score)}`), el("table.figures",
    scores.map(({ weigher, scaled, multiplier, points }) =>
      row([weigher, el("span.quiet", ` × ${number(multiplier)}`)], bar(scaled), number(points)))));
}

function verdictView({ node, misses, score }) {
  const verdict = misses.length
    ? `fails ${counted(misses.length, "rule")}`
    : `passes every rule${score === null ? "" : `, and scores ${number(score)}`}`;
  const reasons = misses.map(({ text }) => el("li", text));
  return el("div", el("h3", el("span", node), ` ${verdict}`), el("ul", reasons));
}
