// A pipeline's dead letters: by cause, by asset, and a page at a time. The address holds all three.

import { call } from "./api.js";
import { causeChoice } from "./causes.js";
import {
  box,
  breadcrumb,
  button,
  card,
  count,
  failure,
  fill,
  h,
  heading,
  link,
  plainButton,
  quiet,
  span,
  table,
  time,
} from "./dom.js";
import { placeIn } from "./place.js";
import { follow, redriveMatching, redriveTicked } from "./redrive.js";
import { PAGE, pager, withArrowKeys } from "./rows.js";

const TYPING_PAUSE = 300;

const withoutBlanks = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));

export default async function deadLetters({ isAdmin, signal }, id, query) {
  const [path, place, asked] = [`/pipelines/${id}`, placeIn(id), new URLSearchParams(query)];
  let cause = asked.get("cause") ?? "";
  let offset = (Math.max(parseInt(asked.get("page")) || 1, 1) - 1) * PAGE;
  // `shown` is the list on the page. It is null from a change of the filter until the answer to that.
  let grouped, shown, turn, timer, isRedriving;

  const search = h("input", { type: "search", id: "asset", value: (isAdmin && asked.get("asset")) || "" });
  Object.assign(search, { placeholder: "A URN, or part of a name", autocomplete: "off", spellcheck: false });
  const filter = () => withoutBlanks({ cause, asset: search.value.trim() });
  const isFiltered = () => Object.keys(filter()).length > 0;
  const [outcome, listing] = [box("stack"), box("stack")];
  const tally = h("h2", { tabIndex: -1, "aria-live": "polite" });
  const causes = causeChoice((chosen) => {
    cause = chosen;
    turnTo(0);
  });
  const pages = pager(async (next) => {
    await turnTo(next);
    if (results.getBoundingClientRect().top < 0) results.scrollIntoView();
  });

  async function load() {
    const [mine, wanted] = [(turn = Symbol()), filter()];
    let answer;
    do {
      answer = await call("GET", `${path}/dead-letters?${new URLSearchParams({ ...wanted, offset })}`);
      if (mine !== turn || signal.aborted) return;
      if (!answer.complete) tally.textContent = `Searching: ${count(answer.total, "letter")} so far…`;
    } while (!answer.complete);
    if (offset && offset >= answer.total) {
      offset = Math.max(Math.ceil(answer.total / PAGE) - 1, 0) * PAGE;
      return load();
    }
    shown = answer;
    remember(wanted);
    draw();
  }

  async function reload() {
    const loadCauses = async () => causes.show((grouped = await call("GET", `${path}/causes`)), cause);
    await Promise.all([loadCauses(), load()]);
    causesCard.hidden = searchField.hidden = !grouped.total && !isFiltered();
  }

  function turnTo(next) {
    offset = next;
    forget();
    return load().catch((error) => fill(outcome, failure(error)));
  }

  function forget() {
    clearTimeout(timer);
    shown = turn = null;
    listing.ariaBusy = "true";
    if (!isRedriving) fill(outcome);
  }

  function remember(wanted) {
    const parameters = new URLSearchParams(offset ? { ...wanted, page: offset / PAGE + 1 } : wanted);
    if (place.filter !== JSON.stringify(wanted)) place.ticks.clear();
    place.filter = JSON.stringify(wanted);
    place.address = `#${path}/letters${parameters.size ? "?" : ""}${parameters}`;
    place.save();
    history.replaceState(history.state, "", place.address);
  }

  function draw() {
    const { letters, total } = shown;
    const verb = total === 1 ? " matches" : " match";
    const some = `${count(total, "letter")}${isFiltered() ? verb : ""}, oldest first`;
    tally.textContent = total ? some : isFiltered() ? "No dead letter matches" : "No dead letters";
    redriveAll.textContent = isFiltered() ? "Redrive all that match" : "Redrive all";
    pages.show(offset, total);
    controls.hidden = !total;
    listing.ariaBusy = null;
    fill(listing, total > 0 && [letterTable(path, letters, isAdmin), keysHint()]);
    drawTicks();
  }

  const checkboxes = () => [...listing.querySelectorAll("input")];

  function drawTicks() {
    for (const checkbox of checkboxes()) checkbox.checked = place.ticks.has(checkbox.value);
    const { length } = checkboxes().filter(({ checked }) => checked);
    wholePage.checked = length > 0 && length === checkboxes().length;
    wholePage.indeterminate = length > 0 && !wholePage.checked;
    ticked.textContent = `${place.ticks.size.toLocaleString()} selected`;
    clear.hidden = !place.ticks.size;
  }

  function tick(ids, isTicked) {
    for (const letter of ids) place.ticks[isTicked ? "add" : "delete"](letter);
    place.save();
    drawTicks();
  }

  async function redrive(replies, total) {
    isRedriving = true;
    try {
      const result = await follow(replies, { path, total, signal, show: (bar) => fill(outcome, bar) });
      fill(outcome, result);
    } finally {
      isRedriving = false;
      if (!signal.aborted) await reload();
      // The button that was pressed has gone with the last letter.
      if (controls.hidden) tally.focus();
    }
  }

  function redriveButton(label, work, className) {
    const withList = () => {
      if (!shown) throw new Error("The list is not up to date with the search yet. Look at it first.");
      return work();
    };
    const element = button(label, outcome, withList, className);
    // Before the button's own listener, which would clear the progress.
    element.addEventListener("click", (event) => isRedriving && event.stopImmediatePropagation(), {
      capture: true,
    });
    return element;
  }

  function redriveSelection() {
    if (!place.ticks.size) throw new Error("Select some letters first.");
    return redrive(redriveTicked(path, place), place.ticks.size);
  }

  const redriveSelected = redriveButton("Redrive selected", redriveSelection, "primary");
  const redriveAll = redriveButton("Redrive all", () => {
    const { total, as_of, pipeline } = shown;
    const question = `Redrive ${count(total, "letter")}? ${pipeline} will try to deliver each again.`;
    if (total > PAGE && !confirm(question)) return;
    tick([...place.ticks], false);
    return redrive(redriveMatching(path, { ...filter(), before: as_of }), total);
  });
  const wholePage = h("input", { type: "checkbox", ariaLabel: "Select this page" });
  const ticked = span("quiet word");
  const clear = plainButton("Clear", () => {
    tick([...place.ticks], false);
    wholePage.focus();
  });
  wholePage.oninput = () =>
    tick(
      checkboxes().map(({ value }) => value),
      wholePage.checked,
    );
  listing.oninput = ({ target }) => tick([target.value], target.checked);
  search.oninput = () => {
    forget();
    timer = setTimeout(turnTo, TYPING_PAUSE, 0);
  };
  signal.addEventListener("abort", () => clearTimeout(timer));

  const selection = box("actions", h("label", { className: "choice" }, wholePage, ticked), clear);
  const controls = box(
    "bar",
    isAdmin && [selection, box("actions redrives", redriveSelected, redriveAll)],
    pages,
  );
  const searchField = box("search", h("label", { htmlFor: "asset" }, "Asset"), search);
  const causesCard = card("Causes", causes);
  const results = h(
    "section",
    { className: "card" },
    box("bar", tally, isAdmin && searchField),
    box("toolbar", controls, outcome),
    listing,
  );

  await reload();
  return [
    breadcrumb(link(`#${path}`, grouped.pipeline)),
    heading(`Dead letters of ${grouped.pipeline}`),
    causesCard,
    results,
  ];
}

function letterTable(path, letters, canTick) {
  const row = (letter) => [
    box(
      "choice",
      canTick && h("input", { type: "checkbox", value: letter.id, ariaLabel: `Select ${letter.place}` }),
      link(`#${path}/${letter.id}`, letter.place),
    ),
    letter.asset ? h("span", { title: letter.asset }, shortName(letter.asset)) : "–",
    time(letter.failed_at),
    box("line", letter.error_message?.slice(0, 300) || letter.error_type),
  ];
  return withArrowKeys(table(["Record", "Asset", "Failed", "Error"], letters.map(row), "compact letters"));
}

// A dataset's name, without the rest of its URN.
const shortName = (urn) => urn.match(/^urn:li:dataset:\([^,]*,(.*),\w+\)$/)?.[1] ?? urn;

const keysHint = () =>
  quiet("In the list, ↑ and ↓ move between letters, and Shift+Tab leads back to the buttons.");
