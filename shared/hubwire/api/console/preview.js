// Keeps the preview in step with the form, so that it never shows the answer to earlier settings.

import { notice, plainButton, quiet } from "./dom.js";
import { clearProblem, showProblems } from "./fields.js";
import { whenReleased } from "./presses.js";

const TYPING_PAUSE = 350;

// `form` has the `element`, the `source` fields, `request()`, `send(request, signal)`,
// and `show({ preview, isLoading, instead })`. The result is to be called after every input.
export function livePreview(form, signal) {
  let asked, timer, loading, waitingFor;
  let marked = [];

  function cancel() {
    clearTimeout(timer);
    loading?.abort();
    asked = null;
  }

  function refresh() {
    const request = JSON.stringify(form.request());
    if (request === asked || signal.aborted) return;
    cancel();
    if (!form.source.isReady()) return wait("Enter the source's address and token for a preview.");
    // Half a token, or a token with half an address, is not to be sent anywhere.
    if (form.source.isBeingTyped()) return wait("The preview loads when you leave the address and token.");
    [asked, waitingFor] = [request, null];
    show({ isLoading: true, instead: "Loading the preview…" });
    timer = setTimeout(() => (form.source.isBeingTyped() ? again() : load()), TYPING_PAUSE);
  }

  function again() {
    cancel();
    refresh();
  }

  async function load() {
    const mine = (loading = new AbortController());
    const reply = form.send(form.request(), mine.signal);
    const [{ value: preview, reason: error }] = await Promise.allSettled([reply]);
    if (!mine.signal.aborted) show({ error, preview });
  }

  function wait(text) {
    if (text !== waitingFor) show({ instead: quiet(text) });
    waitingFor = text;
  }

  function show({ error, ...state }) {
    whenReleased(form.element, () => {
      marked.forEach(clearProblem);
      const { fields, message } = error ? showProblems(form.element, error) : { fields: [] };
      marked = fields;
      const remedy = error && (error.remedy ?? plainButton("Try again", again));
      form.show(error ? { instead: notice("wary", `There is no preview. ${message} `, remedy) } : state);
      // An answer may change what to ask: a long list is searched by the server.
      if (state.preview) refresh();
    });
  }

  signal.addEventListener("abort", cancel);
  return refresh;
}
