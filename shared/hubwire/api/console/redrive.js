// Redriving dead letters, in as many requests as it takes.

import { call } from "./api.js";
import { box, button, count, h, link, notice, prose } from "./dom.js";
import { PAGE } from "./rows.js";

// Each of these yields the API's replies, with `redriven` and `missing` as numbers.
export async function* redriveTicked(path, place, ids = [...place.ticks]) {
  for (let at = 0; at < ids.length; at += PAGE) {
    const batch = ids.slice(at, at + PAGE);
    const reply = await call("POST", `${path}/redrives`, { ids: batch, skip_missing: true });
    for (const id of batch) place.ticks.delete(id);
    place.save();
    const remaining = ids.length - at - batch.length;
    yield { ...reply, redriven: reply.redriven.length, missing: reply.missing?.length, remaining };
  }
}

export async function* redriveMatching(path, query) {
  let reply;
  do yield (reply = await call("POST", `${path}/redrives/matching`, query));
  while (reply.more);
}

// Takes `replies` to their end, or until Stop is pressed or the page is left. Returns a notice of the result.
// `show(element)` is given the progress.
export async function follow(replies, { path, total, signal, show }) {
  let [done, missing, isStopped, last] = [0, 0, false, {}];
  const [text, bar] = [h("span", { role: "status" }), h("progress", { ariaLabel: "Redriven" })];
  const stop = button("Stop", box("stack"), () => {
    isStopped = true;
    stop.textContent = "Stopping…";
  });
  const draw = (all) => {
    text.textContent = `Redriven ${done.toLocaleString()} of ${all.toLocaleString()}. Keep this page open.`;
    Object.assign(bar, { max: all || 1, value: done });
  };
  draw(total);
  show?.(box("bar progress", text, bar, stop));
  try {
    for await (last of replies) {
      done += last.redriven;
      missing += last.missing ?? 0;
      draw(done + last.remaining);
      if (isStopped || signal.aborted) break;
    }
  } catch (error) {
    if (done) error.message = `${count(done, "letter")} redriven, and then this failed: ${error.message}`;
    throw error;
  }
  return notice(
    last.halted || last.remaining || !done ? "wary" : "good",
    done ? `${count(done, "letter")} parked again. ` : "Nothing was left to redrive. ",
    missing > 0 && `${count(missing, "letter")} had already been redriven or dropped. `,
    last.remaining > 0 && `Stopped with ${last.remaining.toLocaleString()} left. `,
    done > 0 && [prose(last.notice ?? ""), last.halted && [" ", link(`#${path}`, "Open the pipeline")]],
  );
}
