// One sync: its status, its settings and its runs.

import { call, following, isActive } from "./api.js";
import {
  badge,
  box,
  breadcrumb,
  button,
  card,
  count,
  every,
  facts,
  fill,
  folded,
  h,
  heading,
  link,
  nextRun,
  notice,
  once,
  outside,
  prose,
  quiet,
  table,
  time,
  word,
} from "./dom.js";
import { SOURCES } from "./titles.js";

export default async function status({ isAdmin, signal }, id) {
  const path = `/syncs/${id}`;
  const first = await call("GET", path);
  const script = !first.file && (await import(`./${first.type}.js`));
  const [actions, outcome] = [box("actions"), box("stack")];
  const unused = [first];

  async function load() {
    const sync = unused.pop() ?? (await call("GET", path));
    return { sync, ...(await call("GET", `${path}/runs`)) };
  }

  // Each control is made once, so that a refresh replaces none that is in use.
  let latest;
  const act = (step) => async () => {
    await call("POST", `${path}/${step}`).catch(explainRefusal);
    await live.refresh();
  };
  const remove = async () => {
    const { name, revision } = latest;
    if (!confirm(`Remove ${name}, its tokens and its history? What it published stays in DataHub.`)) return;
    await call("DELETE", `${path}?revision=${revision}`);
    location.hash = "#/";
  };
  const run = button("Sync now", outcome, act("runs"), "primary");
  const pause = button("Pause", outcome, act("pause"));
  const resume = button("Resume", outcome, act("resume"), "primary");
  pause.dataset.key = resume.dataset.key = "toggle";
  const editing = [link(`#${path}/edit`, "Edit", "button"), button("Remove", outcome, remove, "danger")];
  const catalogLink = once((url) => outside(url, "Open in DataHub", "button"));

  const controls = ({ file, status: { state } }) => [
    state !== "disabled" && (state === "paused" ? resume : [run, pause]),
    !file && editing,
  ];

  function draw({ sync, runs }) {
    latest = sync;
    fill(actions, sync.catalog_url && catalogLink(sync.catalog_url), isAdmin && controls(sync));
    announced.textContent = `${sync.name}: ${sync.status.state}`;
    return [statusCard(sync), settingsCard(sync, script), card("Runs", runTable(runs))];
  }

  const announced = h("p", { className: "unseen", "aria-live": "polite" });
  const live = following(signal, load, draw, ({ sync }) => isActive(sync));
  return [breadcrumb(), box("bar", heading(first.name), actions), outcome, live, announced];
}

// The API's own message names fields as a script would.
function explainRefusal(error) {
  if (!error.fields?.length) throw error;
  throw new Error(`${error.fields.map(({ message }) => message).join("\n")}\nEdit the sync to fix this.`);
}

function statusCard(sync) {
  const { state, waiting, failing, running, last_success, last_failure } = sync.status;
  const isOverdue = sync.concerns.some(({ kind }) => kind === "overdue");
  return card(
    "Status",
    facts({
      State: badge(state),
      "Last successful sync": time(last_success?.ended_at, "Never"),
      "That sync covered": last_success && inWords(last_success.counts),
      "Next run": nextRun(sync),
    }),
    running && progress(running),
    isOverdue && notice("bad", "A run is overdue."),
    waiting && notice("wary", prose(waiting)),
    failing && notice("bad", h("strong", {}, "The last attempt failed. "), folded(last_failure.message)),
    warningsOf(sync).map((warning) => notice("wary", warning)),
  );
}

// What a run that succeeded leaves to be looked at, unless the sync has been edited since.
function warningsOf({ file, settings, updated_at, status: { last_success } }) {
  if (!last_success || Date.parse(updated_at) > Date.parse(last_success.started_at)) return [];
  const { selected, dropped } = last_success.counts;
  const chosen = settings?.source.tables.names.length;
  const setting = file ? "stateful_ingestion in its file" : "“Remove dropped tables” in its settings";
  return [
    selected === 0 && "The last sync found no table to publish. Check what it selects.",
    selected > 0 &&
      selected < chosen &&
      `Only ${selected} of the ${chosen} chosen tables were found and included.`,
    dropped &&
      `DataHub still shows ${count(dropped, "table")} that the source has dropped. ` +
        `To have a sync remove such tables, turn on ${setting}.`,
  ].filter(Boolean);
}

function progress({ counts: { tables = 0, selected }, starting }) {
  // DataHub's own sources do not say how many tables there are.
  const soFar = tables ? `${count(tables, "table")} so far` : "Listing the tables…";
  const known = selected && `${tables.toLocaleString()} of ${count(selected, "table")}`;
  const text = starting ? "Starting its task…" : known || soFar;
  return h(
    "label",
    { className: "quiet" },
    text,
    h("progress", selected ? { max: selected, value: tables } : {}),
  );
}

function frequency({ every_seconds, cron, timezone, after }) {
  if (cron) return h("span", {}, h("code", {}, cron), ` (${timezone})`);
  return after ? `After each success of ${after}` : every(every_seconds);
}

function settingsCard(sync, script) {
  const { type, file, declared, settings, fargate, updated_at, updated_by } = sync;
  const common = {
    Source: SOURCES[type] ?? type,
    Frequency: frequency(sync),
    "Runs on": fargate && "Fargate",
  };
  if (file) {
    const written = h("pre", {}, JSON.stringify(declared, null, 2));
    return card("Settings", facts({ ...common, "Edited in": h("code", {}, file) }), written);
  }
  const { source, destination } = settings;
  const { mode, names, include, exclude } = source.tables;
  const chosen = { all: "All", specific: count(names.length, "table"), patterns: include.join(", ") }[mode];
  const excluded = exclude.length > 0 && h("code", {}, exclude.join(", "));
  return card(
    "Settings",
    facts({
      ...common,
      "Source address": source.url,
      "GMS endpoint": destination.url,
      "Platform instance": source.platform_instance,
      Environment: source.env,
      ...script.summary(source, { Tables: chosen || "None", Excluded: excluded }),
    }),
    quiet(`Saved by ${updated_by} on `, time(updated_at)),
  );
}

function runTable(runs) {
  if (!runs.length) return quiet("No run has ended yet.");
  const row = ({ started_at, ended_at, manual, result, counts, message }) => [
    time(started_at),
    word(manual ? "On request" : "Scheduled"),
    badge(result),
    word(`${((new Date(ended_at) - new Date(started_at)) / 1000).toFixed(1)} s`),
    h("div", {}, inWords(counts), message && quiet(folded(message))),
  ];
  return table(["Started", "Trigger", "Result", "Took", "Details"], runs.map(row));
}

function inWords({ selected, tables = 0, columns, changes = 0, ...more }) {
  const drift = { missing: "added", outdated: "updated" };
  const phrase = ([name, number]) =>
    name.endsWith("s")
      ? count(number, name.slice(0, -1))
      : `${number.toLocaleString()}\u00a0${drift[name] ?? name}`;
  return Object.entries({ tables, ...(columns && { columns }), ...more, changes })
    .map(phrase)
    .join(", ");
}
