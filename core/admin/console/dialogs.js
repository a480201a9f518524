import { byId, setText } from "./dom.js";

// ask resolves to what was typed in the field, which is "" if there is none, or to null for no.
// A warning says why the question is put again.
export function ask({ title, warning = "", text, verb, danger = false, field, value = "", secret = false, required = false }) {
  const dialog = byId("question");
  if (dialog.open) return Promise.resolve(null);
  const [label, confirm] = [byId("question-field"), byId("confirm")];
  const input = label.querySelector("input");
  setText(byId("question-title"), title);
  setText(byId("question-warning"), warning);
  byId("question-warning").hidden = !warning;
  setText(byId("question-text"), text);
  setText(confirm, verb);
  setText(label.firstElementChild, field ?? "");
  confirm.className = danger ? "danger filled" : "primary";
  label.hidden = !field;
  Object.assign(input, { value, type: secret ? "password" : "text", required });

  dialog.showModal();
  // Enter alone must never destroy anything, nor a second Enter agree to a warning that is still unread.
  (warning || (danger && !field) ? byId("cancel") : field ? input : confirm).focus();
  return new Promise((resolve) => {
    const answer = (value) => {
      dialog.close();
      input.value = "";
      resolve(value);
    };
    dialog.firstElementChild.onsubmit = (event) => {
      event.preventDefault();
      answer(input.value);
    };
    byId("cancel").onclick = dialog.oncancel = () => answer(null);
  });
}

let fading;

export function toast(text, tone = "good") {
  const element = byId("toast");
  setText(element, text);
  element.dataset.tone = tone;
  clearTimeout(fading);
  fading = setTimeout(() => setText(element, ""), tone === "good" ? 5000 : 15_000);
}
