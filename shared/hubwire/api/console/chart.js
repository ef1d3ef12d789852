// Charts over time. The marks are SVG that stretches, and the labels are HTML that does not.

import { box, h, span, table, time, TO_THE_MINUTE } from "./dom.js";

const HEIGHT = 100;
const CLOCK = new Intl.DateTimeFormat(undefined, TO_THE_MINUTE);
const moment = (when) => CLOCK.format(new Date(when));

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat());
  return element;
}

function plot(width, description, marks) {
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none" };
  return svg("svg", { ...frame, role: "img", "aria-label": description }, marks);
}

// A strip of the plot's whole height, so that the smallest value is as easy to point at as the largest.
const tooltip = (x, width, text) =>
  svg("rect", { class: "target", x, y: 0, width, height: HEIGHT }, svg("title", {}, text));

function timeAxis(from, to) {
  const label = (share) => h("span", {}, moment(from + (to - from) * share));
  return h("div", { className: "axis", ariaHidden: "true" }, (from < to ? [0, 0.5, 1] : [0]).map(label));
}

function figures(key, headings, rows) {
  const summary = h("summary", { "data-key": key }, "Show the figures");
  // The chart is drawn again when a figure changes.
  const open = !!document.querySelector(`details[open] > [data-key="${key}"]`);
  return h("details", { open }, summary, table(headings, rows, "figures"));
}

// A row of bars for each of `series` ({ name, tone, values }), over periods of `step` ms that begin at `starts`.
// Each row has its own scale, since ten dead letters would vanish beside a million filtered events.
export function barChart(starts, step, series) {
  function row({ name, tone, values }) {
    const [total, peak] = [values.reduce((sum, value) => sum + value, 0), Math.max(...values)];
    const bar = (value, at) => {
      const height = value && Math.max((HEIGHT * value) / peak, 4);
      return [
        svg("rect", { class: "mark", x: at + 0.1, y: HEIGHT - height, width: 0.8, height }),
        tooltip(at, 1, `${moment(starts[at])}: ${value.toLocaleString()}`),
      ];
    };
    const description = `${name}: ${total.toLocaleString()} in all, at most ${peak.toLocaleString()} in one bar`;
    return box(
      `series ${tone} ${total ? "" : "empty"}`,
      box("legend", span("quiet", name), h("strong", {}, total.toLocaleString())),
      plot(values.length, description, values.flatMap(bar)),
      h("span", { className: "peak", ariaHidden: "true" }, peak > 0 && `max ${peak.toLocaleString()}`),
    );
  }
  const from = Date.parse(starts[0]);
  const rows = starts
    .map((start, at) => [time(start), ...series.map(({ values }) => values[at].toLocaleString())])
    .filter((_, at) => series.some(({ values }) => values[at]));
  return [
    box("chart bars", series.map(row), timeAxis(from, from + step * starts.length)),
    figures("bars", ["From", ...series.map(({ name }) => name)], rows.reverse()),
  ];
}

// A line from 0 to 100% through `points` ({ at, share, cells }). The `cells` are figures under `headings`.
export function shareChart(description, points, headings) {
  const [from, to, width] = [Date.parse(points[0].at), Date.parse(points.at(-1).at), 1000];
  const x = ({ at }) => (from < to ? (width * (Date.parse(at) - from)) / (to - from) : 0);
  const places = points.map((point) => `${x(point)},${HEIGHT * (1 - point.share)}`);
  const strip = width / points.length;
  const marks = [
    svg("path", { class: "grid", d: `M0,0H${width}M0,${HEIGHT / 2}H${width}` }),
    svg("polygon", {
      class: "area",
      points: `0,${HEIGHT} ${places.join(" ")} ${x(points.at(-1))},${HEIGHT}`,
    }),
    svg("polyline", { class: "trend", points: places.join(" ") }),
    svg("path", { class: "trend dot", d: `M${places.at(-1)}h0` }),
    ...points.map((point) =>
      tooltip(
        Math.min(Math.max(x(point) - strip / 2, 0), width - strip),
        strip,
        `${moment(point.at)}: ${point.cells[0]}`,
      ),
    ),
  ];
  const scale = ["100%", "50%", "0%"].map((text) => h("span", {}, text));
  return [
    box(
      "chart share busy",
      h("div", { className: "scale", ariaHidden: "true" }, scale),
      plot(width, description, marks),
      timeAxis(from, to),
    ),
    figures("share", headings, points.map(({ at, cells }) => [time(at), ...cells]).reverse()),
  ];
}
