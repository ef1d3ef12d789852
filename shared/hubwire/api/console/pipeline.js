// One pipeline: its health, what became of its events, and its steps.

import { openAlerts } from "./alerts.js";
import { call, following } from "./api.js";
import { barChart, shareChart } from "./chart.js";
import {
  box,
  breadcrumb,
  button,
  capital,
  card,
  count,
  every,
  facts,
  failure,
  fill,
  folded,
  h,
  headedCard,
  heading,
  link,
  quiet,
  span,
  time,
} from "./dom.js";
import { concern, errorLines, figure, healthBadge, letterCount, TONES } from "./health.js";

const TOP_CAUSES = 5;
const PERIODS = { "3h": "3 hours", "24h": "24 hours", "7d": "7 days" };
const OUTCOMES = [
  ["delivered", "Delivered", "good"],
  ["parked", "Parked", "wary"],
  ["dead_lettered", "Dead-lettered", "bad"],
  ["filtered", "Filtered", ""],
  ["ignored", "Ignored", ""],
];

export default async function pipelinePage({ isAdmin, signal }, id, query) {
  const [path, page] = [`/pipelines/${id}`, `#/pipelines/${id}`];
  const first = await call("GET", path);
  const [state, actions, outcome] = [h("div", { "aria-live": "polite" }), box("actions"), box("stack")];
  const [score, parked, dead, steps] = [box("stack"), box("stack"), box("stack"), box("stack")];
  // Grouping lists every letter, so it is asked for only when their number changes.
  let counted = 0;

  const act = (step, body) => async () => {
    if (body.skip && !confirm("Dead-letter the record that stopped the pipeline, and go on with the next?"))
      return;
    await call("POST", `${path}/${step}`, body).finally(live.refresh);
  };
  const pause = button("Pause", outcome, act("pause", {}));
  const resume = button("Resume", outcome, act("resume", {}), "primary");
  const skip = button("Skip the record and resume", outcome, act("resume", { skip: true }));
  pause.dataset.key = resume.dataset.key = "toggle";
  const letters = link(`${page}/letters`, "Dead letters", "button");

  function controls({ concerns }) {
    const has = (kind) => concerns.some((entry) => entry.kind === kind);
    if (has("stopped")) return [skip, resume];
    return has("paused") ? resume : !has("disabled") && pause;
  }

  async function showCauses(number) {
    const content =
      number && (await call("GET", `${path}/causes`).then((causes) => causeList(causes, page), failure));
    if (number === counted) fill(dead, number > 0 && card("Why events are dead-lettered", content));
  }

  function draw(pipeline) {
    fill(state, healthBadge(pipeline.health, pipeline.state));
    fill(actions, letters, isAdmin && controls(pipeline));
    fill(score, pipeline.policy && scoreCard(pipeline.scores));
    fill(parked, pipeline.parked > 0 && parkedCard(pipeline));
    if (counted !== pipeline.dead_letters) showCauses((counted = pipeline.dead_letters));
    fill(steps, stepsCard(pipeline));
    return [
      pipeline.concerns.map((entry) => box(`notice ${TONES[entry.level]}`, concern(entry, page, folded))),
      figures(pipeline),
    ];
  }

  const unused = [first];
  const live = following(signal, async () => unused.pop() ?? call("GET", path), draw);
  const hasAlerts = first.steps.some(({ kind }) => kind === "alert");
  return [
    breadcrumb(),
    box("bar", box("actions", heading(first.name), state), actions),
    outcome,
    live,
    box(
      "stack split",
      box(
        "stack",
        score,
        outcomesCard(signal, path, query),
        parked,
        dead,
        hasAlerts && openAlerts(signal, path),
      ),
      steps,
    ),
  ];
}

function figures(pipeline) {
  const { lag, parked, dead_letters, backstop } = pipeline;
  const entries = {
    Lag: figure(lag),
    Parked: figure(parked),
    "Dead letters": dead_letters ? letterCount(pipeline) : figure(0),
    "Abandoned batches": backstop && figure(backstop),
  };
  return facts(entries, "card flowing tiles");
}

function outcomesCard(signal, path, query) {
  const asked = new URLSearchParams(query).get("period");
  let period = Object.hasOwn(PERIODS, asked) ? asked : "24h";
  const choose = ({ target }) => {
    period = target.value;
    history.replaceState(history.state, "", `#${path}?period=${period}`);
    chart.refresh();
  };
  const option = ([value, label]) =>
    h("label", {}, h("input", { type: "radio", name: "period", value, checked: value === period }), label);
  const draw = ({ step_seconds, points }) => {
    const series = OUTCOMES.map(([key, name, tone]) => ({
      name,
      tone,
      values: points.map((point) => point[key]),
    }));
    if (!series.some(({ values }) => values.some(Boolean)))
      return quiet(`No events in the last ${PERIODS[period]}.`);
    const starts = points.map((point) => point.time);
    return [
      quiet(`One bar for ${every(step_seconds).toLowerCase()}. Each row has its own scale.`),
      barChart(starts, step_seconds * 1000, series),
    ];
  };
  const chart = following(signal, () => call("GET", `${path}/outcomes?period=${period}`), draw);
  const picker = { className: "segments", role: "radiogroup", ariaLabel: "Period", onchange: choose };
  return headedCard("Outcomes", h("div", picker, Object.entries(PERIODS).map(option)), chart);
}

function scoreCard(scores) {
  // Rounded down, as in `hubwire score`, so that only a policy without failures shows 100%.
  const point = ({ time: at, passing, failing, undecided }) => ({
    at,
    share: passing / (passing + failing),
    cells: [
      `${Math.floor((100 * passing) / (passing + failing))}%`,
      ...[passing, failing, undecided].map((number) => number.toLocaleString()),
    ],
  });
  const points = scores.filter(({ passing, failing }) => passing + failing).map(point);
  if (!points.length) return card("Score", quiet("No complete scan has judged an entity yet."));
  const { at, cells } = points.at(-1);
  const [now, passing, failing, undecided] = cells;
  const description = `The share of entities that pass: ${points[0].cells[0]} at first, ${now} now`;
  return card(
    "Score",
    h(
      "p",
      {},
      h("strong", { className: "large" }, now),
      ` ${passing}\u00a0passing, ${failing}\u00a0failing, ${undecided}\u00a0undecided `,
      span("quiet", "in the scan of ", time(at)),
    ),
    shareChart(description, points, ["Scan", "Score", "Passing", "Failing", "Undecided"]),
  );
}

function parkedCard({ parked, parked_causes }) {
  const item = (cause) => h("li", {}, errorLines(cause, cause.last_at));
  return card(
    `Why ${count(parked, "event")} ${parked === 1 ? "is" : "are"} parked`,
    parked_causes.length
      ? h("ul", { className: "rows" }, parked_causes.map(item))
      : quiet(
          "No failure is on record. Redriven letters and changes of alerts wait here for their first attempt.",
        ),
  );
}

function causeList({ causes }, page) {
  const item = (cause) =>
    h(
      "li",
      {},
      errorLines(cause.newest, cause.newest.failed_at),
      link(`${page}/letters?cause=${encodeURIComponent(cause.id)}`, count(cause.count, "letter"), "word"),
    );
  return [
    h("ul", { className: "rows" }, causes.slice(0, TOP_CAUSES).map(item)),
    causes.length > TOP_CAUSES && link(`${page}/letters`, "All causes"),
  ];
}

function stepsCard({ file, steps }) {
  const item = ({ kind, type, name, settings }) =>
    h(
      "li",
      {},
      kind !== type && quiet(capital(kind)),
      h(
        "p",
        {},
        h("strong", {}, name ?? (kind === type ? capital(kind) : type)),
        name && name !== type && span("quiet", ` ${type}`),
      ),
      Object.keys(settings).length > 0 && facts(settings, "settings"),
    );
  return card(
    "Steps",
    steps.length ? h("ol", { className: "steps" }, steps.map(item)) : quiet("No valid file describes them."),
    file && quiet("Edited in ", h("code", {}, file)),
  );
}
