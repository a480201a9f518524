// The dialog that shows one message.

import { change, skipParked } from "./actions.js";
import { get } from "./api.js";
import { toast } from "./dialogs.js";
import { byId, fieldList, setText } from "./dom.js";
import { date, some } from "./format.js";
import { obtain } from "./session.js";

const [textShown, bytesShown] = [64 << 10, 2 << 10];
const dialog = byId("message");
const showFields = fieldList(byId("message-fields"));

export async function openMessage(summary) {
  try {
    const whole = (await obtain("show")) ? await get(`api/dead/${encodeURIComponent(summary.shelf_id)}`) : undefined;
    showMessage(whole ?? summary);
    showBody(whole);
    dialog.showModal();
    dialog.scrollTop = 0;
  } catch (error) {
    toast(`Failed: ${error.message}`, "bad");
  }
}

function showMessage(m) {
  showFields([
    ["Id", m.id],
    ["Topic", m.topic],
    ["Key", m.key],
    ["Blocks its key", m.blocks_key ? "Yes: the later messages wait for this one" : undefined],
    ["Type", m.type],
    ["Subscription", m.subscription],
    ["State", m.reason ? `${m.state}: ${m.reason}, after ${some(m.attempts, "attempt")}` : m.state],
    ["Last error", m.last_error],
    ["Created", date(m.created_at)],
    ["Set aside", date(m.since)],
    ["Due", date(m.due)],
    ["Content type", m.content_type],
    ...Object.entries(m.headers ?? {}).map(([name, value]) => [`Header ${name}`, value]),
  ]);
  byId("message-skip").hidden = !m.blocks_key;
  byId("message-skip").onclick = () => {
    dialog.close();
    skipParked(m);
  };
  byId("message-replay").hidden = m.state === "waiting";
  for (const action of ["replay", "drop"]) {
    byId(`message-${action}`).onclick = () => {
      dialog.close();
      change(action, { shelf_ids: [m.shelf_id], states: [m.state] });
    };
  }
}

function showBody(m) {
  byId("message-body").hidden = byId("message-download").hidden = !m;
  if (!m) {
    setText(byId("message-size"), "You may not see the body or the headers.");
    setText(byId("message-body"), "");
    return;
  }
  const isText = m.body !== undefined;
  const bytes = isText ? new TextEncoder().encode(m.body) : fromBase64(m.body_base64);
  const cut = isText ? m.body.length > textShown : bytes.length > bytesShown;
  setText(byId("message-size"), `Body, ${some(bytes.length, "byte")}${cut ? ", of which this is the start" : ""}`);
  setText(byId("message-body"), isText ? m.body.slice(0, textShown) : hex(bytes.subarray(0, bytesShown)), "\n\t");
  byId("message-download").onclick = () => {
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: "body" }).click();
    URL.revokeObjectURL(href);
  };
}

function fromBase64(text) {
  const binary = atob(text);
  return new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
}

const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

byId("message-close").onclick = () => dialog.close();
