// How a pipeline's or a sync's health is shown. The API judges it, as it does for `hubwire status`.

import { badge, box, h, link, prose, span, time } from "./dom.js";

export const TONES = { ok: "good", failing: "bad", paused: "wary", disabled: "" };
// These happened at a moment; the other kinds of concern last.
const EVENTS = ["scan", "poll", "sync_failed"];
const FAULTS = ["stopped", "invalid", "impaired", "failed"];

// Whatever is failing says so, even if its state is "ready" or "queued".
export function healthBadge(health, state = health) {
  if (health !== "failing") return badge(state, state === "ready" ? "good" : undefined);
  const isOff = ["paused", "disabled"].includes(state);
  return box("badges", badge(FAULTS.includes(state) ? state : health, "bad"), isOff && badge(state));
}

// `page` is the address of the pipeline or sync that it concerns, and `write` sets out its detail.
export function concern({ kind, summary, detail, since }, page, write = prose) {
  const hasLetters = ["dead_letters", "backstop"].includes(kind);
  const title = hasLetters ? link(`${page}/letters`, summary) : summary;
  const when = since && span("quiet", EVENTS.includes(kind) ? " on " : " since ", time(since));
  return box(
    "concern",
    h("p", {}, h("strong", {}, title), when),
    detail && h("p", { className: "quiet detail" }, write(detail)),
  );
}

export const figure = (number) => span(number ? "number" : "number zero", number?.toLocaleString() ?? "–");

export const letterCount = ({ dead_letters, dead_letters_estimated }) =>
  `${dead_letters_estimated ? "about\u00a0" : ""}${dead_letters.toLocaleString()}`;

// An error's message, then its type, its place and when it last happened. Members get no message.
export function errorLines({ error_type, error_message, stage, action }, lastAt) {
  const place = action ? `the action ${action}` : `the ${stage} stage`;
  return box(
    "",
    box("detail", error_message ? prose(error_message) : error_type),
    box("quiet", error_message ? `${error_type} in` : "In", ` ${place}, last on `, time(lastAt)),
  );
}
