// Getting around a long list.

import { box, h } from "./dom.js";

// As many as the API lists, or redrives by id, in one request.
export const PAGE = 100;

// `go(offset)` shows a page, and calls the result's `show(offset, total)`. It reports its own failures.
export function pager(go) {
  let offset = 0;
  // At either end the button stays, so that it keeps the focus.
  function step(label, by) {
    const onclick = ({ target }) => target.ariaDisabled === "true" || go(offset + by);
    return h("button", { type: "button", onclick, "data-key": label }, label);
  }
  const [older, newer] = [step("Older", -PAGE), step("Newer", PAGE)];
  const range = h("span", { className: "quiet word", "aria-live": "polite" });
  const element = box("actions pager", range, older, newer);
  element.show = (start, total) => {
    offset = start;
    const [first, last] = [offset + 1, Math.min(offset + PAGE, total)];
    range.textContent = `${first.toLocaleString()}–${last.toLocaleString()} of ${total.toLocaleString()}`;
    older.ariaDisabled = !offset;
    newer.ariaDisabled = offset + PAGE >= total;
    element.hidden = total <= PAGE;
  };
  return element;
}

// Tab stops at one row of the table only, and the arrow keys choose which. Else a page is 200 stops long.
export function withArrowKeys(table) {
  const rows = [...table.tBodies[0].rows];
  const controlsOf = (row) => [...row.querySelectorAll("input, a")];
  const makeCurrent = (current) => {
    for (const row of rows)
      for (const control of controlsOf(row)) control.tabIndex = row === current ? 0 : -1;
  };
  table.addEventListener("focusin", ({ target }) => makeCurrent(target.closest("tr")));
  table.addEventListener("keydown", (event) => {
    const row = event.target.closest("tr");
    const at = rows.indexOf(row);
    const next = rows[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: rows.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    controlsOf(next)[controlsOf(row).indexOf(event.target)].focus();
  });
  makeCurrent(rows[0]);
  return table;
}
