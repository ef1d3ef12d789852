// The fields that differ between the sources: how to reach one, and what to take from it.

import { box, fill, quiet } from "./dom.js";
import { choice, group, lines, linesOf, select, text } from "./fields.js";

const ENVIRONMENTS = "PROD PRD DEV TEST TST QA UAT EI PRE STG NON_PROD CORP RVW SANDBOX SBX SIT CERT".split(
  " ",
);
const FIXED = "Part of every asset's identity. It cannot change once saved.";

const orNull = (field) => field.control.value.trim() || null;

function environment(saved, disabled) {
  const options = ENVIRONMENTS.map((one) => [one, one]);
  return select("source.env", "Environment", options, saved.env, { disabled, hint: FIXED });
}

export function rawtree(saved, isSaved) {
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
  const all = choice("All, new ones too", isSaved && !saved.databases);
  const list = box("choices");
  let known = [];

  function draw() {
    const option = (name) => {
      const onchange = ({ target }) => (target.checked ? chosen.add(name) : chosen.delete(name));
      return choice(name, chosen.has(name), { onchange, "data-key": name });
    };
    const names = [...new Set([...known, ...chosen])].sort();
    fill(list, names.length ? names.map(option) : quiet("They are listed once RawTree answers."));
    list.hidden = all.control.checked;
  }

  all.control.onchange = draw;
  draw();
  return {
    url: "https://api.rawtree.com",
    token: "API key",
    tokenless: [],
    connection: [cluster, link],
    scope: [group("source.databases", "Databases", [all, list]), box("columns", instance, env)],
    show(preview) {
      known = preview.databases;
      draw();
    },
    value: () => ({
      cluster: orNull(cluster),
      link: orNull(link),
      platform_instance: instance.control.value.trim(),
      env: env.control.value,
      databases: all.control.checked ? null : [...chosen],
    }),
  };
}

export function gravitino(saved, isSaved) {
  const username = text("source.username", "User name (optional)", saved.username, {
    hint: "For Gravitino's simple mode, in place of a token.",
  });
  const metalakes = lines("source.metalakes", "Metalakes", saved.metalakes, "One on each line.");
  const catalogs = lines(
    "source.catalogs",
    "Catalogs (optional)",
    saved.catalogs,
    "One on each line. Empty takes all.",
  );
  const env = environment(saved, isSaved);
  const removals = text("source.max_removals", "Most removals in one run", saved.max_removals ?? 200, {
    inputMode: "numeric",
    hint: "If more objects are gone, the run removes none, and fails.",
  });
  const [owners, tags] = ["owners", "tags"].map((name) => choice(`Mirror ${name}`, saved[name] ?? true));
  return {
    url: "",
    token: "Token",
    connection: [username],
    scope: [box("columns", metalakes, catalogs), box("columns", env, removals), box("choices", owners, tags)],
    value: () => ({
      username: orNull(username),
      metalakes: linesOf(metalakes),
      catalogs: linesOf(catalogs),
      env: env.control.value,
      owners: owners.control.checked,
      tags: tags.control.checked,
      max_removals: removals.control.value,
    }),
  };
}
