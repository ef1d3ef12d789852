// A form's controls. Each is named as the API names its field, so that an error can be shown beside it.

import { h } from "./dom.js";

const AS_TYPED = { autocapitalize: "none", spellcheck: false };

function frame(tag, name, parts, control, hint) {
  const problem = h("p", { className: "problem", id: `${name}:problem`, hidden: true });
  const help = hint && h("p", { className: "quiet", id: `${name}:hint` }, hint);
  const element = h(tag, { className: "field", "data-field": name }, parts, help, problem);
  element.control = control ?? element;
  element.control.setAttribute("aria-describedby", [help?.id, problem.id].join(" ").trim());
  return element;
}

function labelled(name, label, control, hint) {
  Object.assign(control, { id: name, name });
  return frame("div", name, [h("label", { htmlFor: name }, label), control], control, hint);
}

export function text(name, label, value, { hint, ...more } = {}) {
  const input = h("input", { value: value ?? "", autocomplete: "off", ...AS_TYPED, ...more });
  return labelled(name, label, input, hint);
}

export const orNull = (field) => field.control.value.trim() || null;

export function lines(name, label, values = [], hint) {
  const area = h("textarea", { value: values.join("\n"), rows: 3, ...AS_TYPED });
  return labelled(name, label, area, hint);
}

export const linesOf = (field) =>
  field.control.value
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

// `options` are pairs of a value and its text.
export function select(name, label, options, value, { hint, ...more } = {}) {
  const option = ([key, shown]) => h("option", { value: key, selected: key === value }, shown);
  return labelled(name, label, h("select", more, options.map(option)), hint);
}

export const group = (name, label, content, hint) =>
  Object.assign(frame("fieldset", name, [label && h("legend", {}, label), content], null, hint), {
    tabIndex: -1,
  });

export function choice(label, checked, more = {}) {
  return h("label", { className: "choice" }, h("input", { type: "checkbox", checked, ...more }), label);
}

// A checkbox that keeps `name` in `set` while it is ticked.
export function member(name, set, note) {
  const oninput = ({ target }) => (target.checked ? set.add(name) : set.delete(name));
  return choice(h("span", {}, name, note && [" ", note]), set.has(name), { oninput });
}

export function clearProblem(field) {
  if (!field) return;
  field.lastElementChild.hidden = true;
  field.control.ariaInvalid = null;
}

export const clearProblems = (form) => form.querySelectorAll("[data-field]").forEach(clearProblem);

// Puts each of a refusal's problems under its field. Returns those fields, and a message that names them.
export function showProblems(form, refusal) {
  const shown = [...form.querySelectorAll("[data-field]")].filter((node) => node.offsetParent);
  const fields = [];
  const sentences = (refusal.fields ?? []).map(({ field: name, setting, message }) => {
    // If a connection fails for no known reason, its address is the thing to check.
    const [path, index] = (setting ?? name.replace(/^(source|destination)$/, "$1.url")).split(/[[\]]/);
    const field = shown.findLast((node) => `${path}.`.startsWith(`${node.dataset.field}.`));
    if (!field) return /^[a-z]/.test(message) ? `${name} ${message}` : message;
    const textContent = sentence(field, index, message);
    Object.assign(field.lastElementChild, { textContent, hidden: false });
    field.control.ariaInvalid = "true";
    fields.push(field);
    return `${titleOf(field)}: ${textContent}`;
  });
  return { fields, message: sentences.join("\n") || refusal.message };
}

// The API's message either is a sentence, or continues the field's name. For a blank field it is seldom
// of use, unless the control is marked `explainsBlank`.
function sentence(field, index, message) {
  if (!/^[a-z]/.test(message)) return message;
  if (index) return `Entry ${Number(index) + 1} ${message}`;
  return field.control.value === "" && !field.control.explainsBlank ? "This is missing." : `This ${message}`;
}

function titleOf(field) {
  const title =
    field.querySelector(":scope > :is(label[for], legend)") ?? field.closest(".card").querySelector("h2");
  return title.textContent.replace(" (optional)", "");
}
