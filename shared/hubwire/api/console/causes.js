// The causes of a pipeline's dead letters, as a choice of one or all.

import { box, fill, h, once } from "./dom.js";
import { errorLines } from "./health.js";

// `choose(id)` is called with "" for all causes.
export function causeChoice(choose) {
  const element = h("div", { className: "causes", role: "radiogroup", ariaLabel: "Cause" });
  const radioOf = once((value) =>
    h("input", { type: "radio", name: "cause", value, onchange: () => choose(value) }),
  );
  const rowOf = once(() => h("label"));

  element.show = ({ total, causes }, chosen) => {
    const row = (id, count, description) => {
      radioOf(id).checked = id === chosen;
      fill(rowOf(id), radioOf(id), h("strong", { className: "number" }, count.toLocaleString()), description);
      return rowOf(id);
    };
    const cause = ({ id, count, newest }) => row(id, count, errorLines(newest, newest.failed_at));
    fill(element, row("", total, box("", "All causes")), causes.map(cause));
  };
  return element;
}
