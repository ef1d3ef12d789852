// Elements and small parts. Text only ever becomes a text node; the page's policy forbids anything else.

import { whenReleased } from "./presses.js";

export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// A child that is already there is left alone. Someone at the keyboard keeps their place in any case.
export function fill(parent, ...children) {
  const nodes = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const replace = () => {
    const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
    const wanted = new Set(nodes);
    for (const old of [...parent.childNodes]) if (!wanted.has(old)) old.remove();
    let next = parent.firstChild;
    for (const node of nodes) {
      if (node === next) next = next.nextSibling;
      else parent.insertBefore(node, next);
    }
    if (key && !parent.contains(document.activeElement))
      parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  };
  whenReleased(parent, replace);
}

// Makes one element for each key, and gives the same one whenever it is drawn again.
export function once(make) {
  const made = new Map();
  return (key) => made.get(key) ?? made.set(key, make(key)).get(key);
}

export const box = (className, ...children) => h("div", { className }, children);
export const span = (className, ...children) => h("span", { className }, children);
export const quiet = (...children) => h("p", { className: "quiet" }, children);
export const card = (title, ...children) => h("section", { className: "card" }, h("h2", {}, title), children);
export const heading = (text) => h("h1", { tabIndex: -1 }, text);
export const word = (text) => span("word", text);
export const link = (href, text, className = "") => h("a", { href, className, "data-key": href }, text);
export const outside = (href, text, className = "") =>
  h("a", { href, className, target: "_blank", rel: "noopener noreferrer", "data-key": href }, text);

export const breadcrumb = (...links) =>
  h("nav", { className: "breadcrumb", ariaLabel: "Breadcrumb" }, link("#/", "Overview"), links);

// A card with more beside its title.
export const headedCard = (title, beside, ...children) =>
  h("section", { className: "card" }, box("bar", h("h2", {}, title), beside), children);

export const notice = (tone, ...children) =>
  h("p", { className: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, children);

// An error's `remedy` is a control that may resolve it.
export const failure = ({ message, remedy }) => notice("bad", message, remedy && [" ", remedy]);

// It stays focusable while it works, and shows a failure in `outcome`.
export function button(text, outcome, work, className = "") {
  const element = h("button", { type: "button", className, "data-key": text }, text);
  element.onclick = async () => {
    if (element.ariaDisabled === "true") return;
    element.ariaDisabled = "true";
    fill(outcome);
    try {
      await work();
    } catch (error) {
      fill(outcome, failure(error));
    } finally {
      element.ariaDisabled = null;
    }
  };
  return element;
}

// It looks like a link, for work that has no failure to show.
export const plainButton = (text, work) => button(text, box("stack"), work, "plain");

const TONES = {
  good: ["succeeded", "included"],
  bad: ["failed", "impaired"],
  wary: ["paused", "waiting", "stopped", "not found"],
  busy: ["running", "queued"],
};

export const capital = (text) => text[0].toUpperCase() + text.slice(1);

const toneOf = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "";
export const badge = (state, tone = toneOf(state)) => span(`badge ${tone}`, capital(state));

export function table(headings, rows, className = "") {
  const cell = (content, at) => h("td", { "data-heading": headings[at] }, content);
  const header = headings.map((text) => h("th", { scope: "col" }, text));
  const body = rows.map((row) => h("tr", {}, row.map(cell)));
  return h("table", { className }, h("thead", {}, h("tr", {}, header)), h("tbody", {}, body));
}

export function facts(entries, className = "facts") {
  const known = Object.entries(entries).filter(([, value]) => value);
  const pair = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { className }, known.map(pair));
}

export const TO_THE_MINUTE = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const CLOCK = { ...TO_THE_MINUTE, second: "2-digit" };

export function time(iso, otherwise = "–") {
  if (!iso) return otherwise;
  const moment = new Date(iso);
  const year = moment.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return h("time", { dateTime: iso, title: iso }, moment.toLocaleString(undefined, { ...CLOCK, year }));
}

const CODE_OR_TIME = /(`[^`\n]+`|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|\+00:00))/;

// A message that was written for a terminal, with its `code` set as code and its UTC times made local.
export const prose = (text) =>
  text.split(CODE_OR_TIME).map((part, at) => {
    if (at % 2 && part.startsWith("`")) return h("code", {}, part.slice(1, -1));
    return at % 2 && !isNaN(Date.parse(part)) ? time(part) : part;
  });

const FOLD = 320;

// A long message, such as a server's stack trace, shows its beginning until the rest is asked for.
export function folded(text) {
  if (text.length < FOLD * 1.25) return prose(text);
  const unfold = () => {
    element.focus();
    fill(element, prose(text));
  };
  const beginning = prose(text.slice(0, FOLD).replace(/\s\S*$/, ""));
  const element = h("span", { tabIndex: -1 }, beginning, "… ", plainButton("Show all", unfold));
  return element;
}

export function nextRun({ after, status }) {
  const isFollowing = after && !["disabled", "paused", "running"].includes(status.state);
  return time(status.next_run_at, isFollowing ? `After ${after}` : undefined);
}

export const count = (number, noun) => `${number.toLocaleString()}\u00a0${noun}${number === 1 ? "" : "s"}`;

export function every(seconds) {
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ];
  const [unit, size] = units.find(([, length]) => seconds % length === 0) ?? ["second", 1];
  return seconds === size ? `Every ${unit}` : `Every ${count(seconds / size, unit)}`;
}
