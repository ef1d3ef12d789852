// When a sync runs: at an interval, or by cron in a time zone.

import { box, every, h } from "./dom.js";
import { orNull, select, text } from "./fields.js";

const PERIODS = ["5m", "15m", "1h", "6h", "12h", "1d"];
const SECONDS = { m: 60, h: 3600, d: 86400 };

export function scheduleFields(saved) {
  const option = (period) => [period, every(parseInt(period) * SECONDS[period.at(-1)])];
  const periods = [...new Set([...PERIODS, saved.every ?? "1h"])].map(option);
  const options = [...periods, ["cron", "At set times"]];
  const frequency = select("every", "Frequency", options, saved.every ?? "cron", {
    hint: "An interval counts from the end of a good run.",
  });
  const cron = text("cron", "Cron expression", saved.cron, {
    explainsBlank: true,
    hint: "Minute, hour, day, month and weekday, like 30 2 * * MON-FRI.",
  });
  const here = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const timezone = text("timezone", "Time zone", saved.timezone ?? (saved.cron ? "UTC" : here));
  const zones = Intl.supportedValuesOf("timeZone").map((value) => h("option", { value }));
  timezone.control.setAttribute("list", "time-zones");
  const times = box("columns", cron, timezone, h("datalist", { id: "time-zones" }, zones));
  frequency.control.oninput = () => (times.hidden = frequency.control.value !== "cron");
  frequency.control.oninput();
  return {
    elements: [box("columns", frequency), times],
    value: () =>
      times.hidden
        ? { every: frequency.control.value }
        : { cron: cron.control.value, timezone: orNull(timezone) },
  };
}
