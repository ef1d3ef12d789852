// RawTree's fields in the console's form, and its lines on a sync's page.

import { badge, box, fill, h, once, quiet } from "./dom.js";
import { choice, group, member, orNull, text } from "./fields.js";
import { sampleChoice } from "./samples.js";
import { FIXED, environment } from "./sources.js";

export function fields(saved, isSaved, catalog) {
  const cluster = text("source.cluster", "Cluster (optional)", saved.cluster, {
    hint: "Only if the key sees several clusters.",
  });
  const link = text("source.link", "Link to a table (optional)", saved.link, {
    hint: "An address with {database} and {table}, shown on each dataset.",
  });
  const instance = text("source.platform_instance", "Platform instance", saved.platform_instance, {
    disabled: isSaved,
    hint: FIXED,
  });
  const env = environment(saved, isSaved);
  const chosen = new Set(saved.databases);
  const all = choice("All, new ones too", saved.databases === null);
  const list = box("choices");
  // One that was ever chosen stays in view, even if RawTree no longer has it.
  const everChosen = new Set();
  let known = null;

  const noteOf = once(() => h("span"));
  const checkboxOf = once((name) => member(name, chosen, noteOf(name)));

  function draw() {
    for (const name of chosen) everChosen.add(name);
    const names = [...new Set([...(known ?? []), ...everChosen])].sort();
    for (const name of names) fill(noteOf(name), known && !known.includes(name) && badge("not found"));
    fill(list, names.length ? names.map(checkboxOf) : quiet("They are listed once RawTree answers."));
    list.hidden = all.control.checked;
  }

  const removes = choice("Remove dropped tables from DataHub", saved.remove_dropped?.enabled ?? false);
  const cap = text(
    "source.remove_dropped.fail_safe_threshold",
    "Most removals in one run (%)",
    saved.remove_dropped?.fail_safe_threshold ?? 75,
    {
      inputMode: "decimal",
      hint: "If a larger share of the tables is gone, the run removes none, and fails.",
    },
  );
  const capRow = box("columns", cap);
  removes.control.oninput = () => (capRow.hidden = !removes.control.checked);
  removes.control.oninput();
  all.control.oninput = draw;
  draw();
  return {
    url: "https://api.rawtree.com",
    token: "API key",
    tokenless: [],
    // A preview needs no identity, which may not have been typed yet.
    previewValues: { platform_instance: "preview", link: null, remove_dropped: null },
    samples: sampleChoice(saved.samples, catalog),
    connection: [cluster, link],
    scope: [group("source.databases", "Databases", [all, list]), box("columns", instance, env)],
    removal: [
      group(
        "source.remove_dropped",
        null,
        removes,
        "They are soft-deleted, and come back if RawTree has them again.",
      ),
      capRow,
    ],
    show({ preview }) {
      known = preview?.databases ?? known;
      draw();
    },
    value: () => ({
      cluster: orNull(cluster),
      link: orNull(link),
      platform_instance: instance.control.value.trim(),
      env: env.control.value,
      databases: all.control.checked ? null : [...chosen],
      remove_dropped: capRow.hidden ? null : { enabled: true, fail_safe_threshold: cap.control.value },
    }),
  };
}

export const summary = ({ databases, samples, remove_dropped }, tables) => ({
  Databases: databases ? databases.join(", ") || "None" : "All",
  ...tables,
  "Dropped tables": remove_dropped?.enabled ? "Removed from DataHub" : "Stay in DataHub",
  "Sample values": (samples.enabled && Object.keys(samples.columns).join(", ")) || "Off",
});
