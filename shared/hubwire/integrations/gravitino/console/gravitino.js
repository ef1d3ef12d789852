// Gravitino's fields in the console's form, and its lines on a sync's page.

import { box } from "./dom.js";
import { choice, lines, linesOf, orNull, text } from "./fields.js";
import { environment } from "./sources.js";

export function fields(saved, isSaved) {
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

export const summary = ({ metalakes, catalogs }, tables) => ({
  Metalakes: metalakes.join(", "),
  Catalogs: catalogs.join(", ") || "All",
  ...tables,
});
