// What needs attention, then every pipeline and sync.

import { call, following, isActive, SLOW } from "./api.js";
import {
  badge,
  box,
  card,
  h,
  headedCard,
  heading,
  link,
  nextRun,
  outside,
  quiet,
  span,
  table,
  time,
  word,
} from "./dom.js";
import { concern, figure, healthBadge, letterCount } from "./health.js";
import { SOURCES } from "./titles.js";

export default function overview({ isAdmin, signal }) {
  const draw = (answer) => [
    attentionCard(answer),
    card("Pipelines", pipelineTable(answer.pipelines)),
    card("Syncs", syncTable(answer.syncs)),
  ];
  return [
    box("bar", heading("Overview"), isAdmin && link("#/new", "New sync", "button")),
    following(signal, loader(), draw, ({ syncs }) => syncs.some(isActive)),
  ];
}

// A running sync is followed every second, which is too often to ask after every pipeline.
function loader() {
  let whole, loadedAt;
  const healths = ({ syncs }) => JSON.stringify(syncs.map(({ id, health }) => [id, health]));
  return async () => {
    if (whole?.syncs.some(isActive) && Date.now() - loadedAt < SLOW) {
      const fresh = await call("GET", "/syncs");
      if (healths(fresh) === healths(whole)) return (whole = { ...whole, ...fresh });
    }
    loadedAt = Date.now();
    return (whole = await call("GET", "/overview"));
  };
}

function attentionCard({ attention, pipelines, syncs }) {
  const all = [...pipelines, ...syncs];
  const states = new Map([
    ...pipelines.map(({ id, state }) => [`pipeline ${id}`, state]),
    ...syncs.map(({ id, status }) => [`sync ${id}`, status.state]),
  ]);
  const item = ({ type, id, name, health, concerns }) => {
    const page = `#/${type}s/${id}`;
    const title = id ? link(page, name) : h("strong", {}, name);
    // The table below has a link to the same page.
    title.dataset.key = `attention ${page}`;
    return h(
      "li",
      {},
      healthBadge(health, states.get(`${type} ${id}`)),
      h("p", { className: "subject" }, title, " ", span("quiet word", type)),
      box(
        "concerns",
        concerns.map((entry) => concern(entry, page)),
      ),
    );
  };
  const tally = (list, wanted, label = wanted) => {
    const { length } = list.filter(({ health }) => health === wanted);
    return length && `${length.toLocaleString()}\u00a0${label}`;
  };
  const tallies = [
    ...["failing", "paused", "disabled"].map((health) => tally(attention, health)),
    tally(all, "ok", "healthy"),
  ];
  const summary =
    attention.length || !all.length ? tallies.filter(Boolean).join(" · ") : badge("all healthy", "good");
  return headedCard(
    attention.length ? "Needs attention" : "Nothing needs attention",
    quiet(summary),
    attention.length > 0 && h("ul", { className: "attention" }, attention.map(item)),
  );
}

function pipelineTable(pipelines) {
  if (!pipelines.length) return quiet("There are no pipelines.");
  const letters = (pipeline) => {
    const { id, dead_letters, backstop } = pipeline;
    if (!dead_letters && !backstop) return figure(0);
    const text = `${letterCount(pipeline)}\u00a0letter${dead_letters === 1 ? "" : "s"}`;
    return link(`#/pipelines/${id}/letters`, backstop ? `${text}, ${backstop}\u00a0abandoned` : text);
  };
  const row = (pipeline) => [
    link(`#/pipelines/${pipeline.id}`, pipeline.name),
    healthBadge(pipeline.health, pipeline.state),
    figure(pipeline.lag),
    figure(pipeline.parked),
    letters(pipeline),
  ];
  const headings = ["Pipeline", "State", "Lag", "Parked", "Dead letters"];
  return table(headings, pipelines.map(row), "compact pipelines");
}

function syncTable(syncs) {
  if (!syncs.length)
    return quiet("There are no syncs yet. A sync keeps DataHub current with another catalog.");
  const linked = syncs.some((sync) => sync.catalog_url);
  const row = ({ id, name, type, file, after, status, health, catalog_url }) => [
    link(`#/syncs/${id}`, name),
    healthBadge(health, status.state),
    h("span", {}, SOURCES[type] ?? type, file && [" ", span("quiet word", "(in a file)")]),
    time(status.last_success?.ended_at, "Never"),
    nextRun({ after, status }),
    ...(linked ? [catalog_url ? outside(catalog_url, word("Open")) : "–"] : []),
  ];
  const headings = ["Sync", "State", "Source", "Last success", "Next run", ...(linked ? ["Catalog"] : [])];
  return table(headings, syncs.map(row), "compact syncs");
}
