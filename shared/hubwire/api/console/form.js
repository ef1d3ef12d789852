// Creating and editing a sync.

import { call } from "./api.js";
import { box, button, card, fill, h, heading, link, notice, plainButton, quiet } from "./dom.js";
import { draftOf } from "./draft.js";
import { endpointFields } from "./endpoint.js";
import { choice, clearProblem, clearProblems, orNull, select, showProblems, text } from "./fields.js";
import { livePreview } from "./preview.js";
import { scheduleFields } from "./schedule.js";
import { tableChoice } from "./tables.js";
import { SOURCES } from "./titles.js";

export default async function syncForm({ me, isAdmin, signal }, id) {
  if (!isAdmin) throw new Error("Only admins can change a sync.");
  const sync = id && (await call("GET", `/syncs/${id}`));
  if (sync?.file) throw new Error(`${sync.name} is edited in ${sync.file}.`);
  const load = async (kind) => [kind, await import(`./${kind}.js`)];
  const scripts = Object.fromEntries(await Promise.all(Object.keys(SOURCES).map(load)));
  const draft = draftOf(me, id ?? "");
  const saved = draft.restored ?? sync?.settings ?? { every: "1h", destination: { web_url: me.catalog_url } };
  // A draft keeps the revision that it began from, so that it cannot overwrite a later edit.
  const revision = saved.revision ?? sync?.revision;
  const endpoint = (side, labels, values, tokenless = me.allowed_origins) =>
    endpointFields(side, labels, values, sync?.saved_tokens.includes(side), tokenless);
  const probe = (path, body, until) => call("POST", path, { sync: sync?.name, ...body }, until);

  const name = text("name", "Name", sync?.name ?? saved.name, {
    disabled: !!sync,
    hint: "Lower-case letters, digits, - and _.",
  });
  const type = select("source.type", "Type", Object.entries(SOURCES), saved.source?.type, {
    disabled: !!sync,
  });
  const destination = endpoint(
    "destination",
    ["GMS endpoint", "Access token", "The metadata service, not the web interface."],
    saved.destination,
  );
  const web = text("destination.web_url", "Web address (optional)", saved.destination.web_url, {
    inputMode: "url",
    hint: "To open the catalog from here.",
  });
  const schedule = scheduleFields(saved);
  const enabled = choice("Enable metadata sync", saved.enabled ?? false);
  const [connection, scope, tested, outcome] = [box("stack"), box("stack"), box("stack"), box("stack")];

  let source, own, tables, samples;
  const sourceValue = () => ({
    type: type.control.value,
    ...source.value(),
    ...own.value(),
    tables: tables.value(),
  });
  const destinationValue = () => ({ ...destination.value(), web_url: orNull(web) });
  const sourceToTry = () => ({ ...sourceValue(), ...own.previewValues });
  const sidesToTry = () => ({ source: sourceToTry(), destination: destinationValue() });
  const values = () => ({
    ...(sync ? { revision } : { name: name.control.value.trim() }),
    enabled: enabled.control.checked,
    ...schedule.value(),
    source: { ...sourceValue(), ...(samples && { samples: samples.value() }) },
    destination: destinationValue(),
  });

  const catalog = {
    find: async (name) =>
      (await probe("/previews", { source: sourceToTry(), search: name, look_up: [name] })).looked_up[0],
    columnsOf: async ({ database, table }) =>
      (await probe("/previews/columns", { source: sourceToTry(), database, table })).columns,
  };

  function chooseType() {
    const kind = type.control.value;
    const settings = saved.source?.type === kind ? saved.source : {};
    own = scripts[kind].fields(settings, !!sync, catalog);
    source = endpoint(
      "source",
      [`${SOURCES[kind]} address`, own.token],
      { url: own.url, ...settings },
      own.tokenless,
    );
    tables = tableChoice(settings.tables);
    samples = own.samples;
    fill(connection, source.elements, box("columns", own.connection));
    fill(
      scope,
      card("What to publish", own.scope, tables.elements, own.removal),
      samples && card("Samples", samples.elements),
    );
  }

  // Makes a refusal name and mark the form's own fields.
  const marking = (work) => async () => {
    clearProblems(form);
    try {
      await work();
    } catch (error) {
      const { message } = showProblems(form, error);
      form.querySelector("[aria-invalid=true]")?.focus();
      throw Object.assign(error, { message });
    }
  };

  let testedWith;
  async function test() {
    const sides = sidesToTry();
    const mine = (testedWith = JSON.stringify(sides));
    fill(tested, quiet("Testing…"));
    const results = Object.entries(await probe("/connection-tests", sides));
    if (mine !== testedWith) return;
    const names = { source: SOURCES[type.control.value], destination: "DataHub" };
    const line = ([side, { ok, message }]) =>
      notice(
        ok ? "good" : "bad",
        h("strong", {}, `${names[side]}: ${ok ? "connected" : "failed"}. `),
        (!ok || side !== "source") && message,
      );
    fill(tested, results.map(line));
    const fields = results.filter(([, { ok }]) => !ok).map(([field, check]) => ({ field, ...check }));
    showProblems(form, { fields });
  }

  async function store() {
    const stored = await call(...(sync ? ["PUT", `/syncs/${id}`] : ["POST", "/syncs"]), values());
    draft.discard();
    location.hash = `#/syncs/${stored.id}`;
  }

  function update() {
    save.textContent = enabled.control.checked ? "Save and enable sync" : "Save paused";
    if (testedWith && testedWith !== JSON.stringify(sidesToTry())) {
      testedWith = null;
      fill(tested);
    }
    preview();
  }

  const save = Object.assign(button("Save", outcome, marking(store), "primary"), { type: "submit" });
  const cancel = Object.assign(link(sync ? `#/syncs/${id}` : "#/", "Cancel", "button"), {
    onclick: draft.discard,
  });
  const form = h(
    "form",
    { noValidate: true, onsubmit: (event) => event.preventDefault() },
    card("Source", box("columns", name, type), connection),
    card("DataHub", destination.elements, box("columns", web)),
    scope,
    card(
      "Schedule",
      schedule.elements,
      box(
        "actions",
        button("Test connection", tested, marking(test)),
        quiet("The right to write shows in the first run."),
      ),
      tested,
      enabled,
    ),
    outcome,
    box("actions", save, cancel),
  );
  const preview = livePreview(
    {
      element: form,
      source: { isReady: () => source.isReady(), isBeingTyped: () => source.isBeingTyped() },
      request: () => ({ source: sourceToTry(), search: tables.search(), look_up: samples?.tables() }),
      send: (request, until) => probe("/previews", request, until),
      show: (state) => [own, tables, samples].forEach((part) => part?.show?.(state)),
    },
    signal,
  );
  form.addEventListener("input", ({ target }) => clearProblem(target.closest("[data-field]")));
  for (const event of ["input", "focusout"]) form.addEventListener(event, update);
  type.control.oninput = chooseType;
  chooseType();
  update();
  draft.keep(values, signal);
  return [
    heading(sync ? `Edit ${sync.name}` : "New sync"),
    draft.restored && restoredNotice(draft, revision !== sync?.revision),
    form,
  ];
}

function restoredNotice(draft, isOvertaken) {
  const discard = () => {
    draft.discard();
    location.reload();
  };
  return notice(
    "wary",
    "Your unsaved changes are back. ",
    draft.lostTokens && "Enter again any token that you had typed: the browser does not store those. ",
    isOvertaken && "Somebody has changed or paused this sync since, so they cannot be saved. ",
    plainButton("Discard the changes", discard),
  );
}
