// The list of dead letters. Its filters live in the address, so that a view can be passed on.

import { change } from "./actions.js";
import { get } from "./api.js";
import { byId, fromTemplate, keyedList, setLabel, setText } from "./dom.js";
import { count, date, now, secondsSince, span } from "./format.js";
import { openMessage } from "./message.js";

const pageSize = 50;
const form = byId("filters");
const fields = [...form.elements].filter((field) => field.name);
// Without the token a message has no shelf id, and its place in the list stands for one.
const showLetters = keyedList(byId("letters"), (m) => m.shelf_id ?? m.place, makeLetter);

// listed has the filters of the list that is shown. The form may have been typed in since.
let listed = {};
// cursors has the "after" of each page up to this one.
let cursors = [""];
let page = { messages: [] };
// picked has the ticked shelf ids. Only the operator, or an action on them, takes any out. If they
// went with a refresh, a new page or a new filter, "Drop 1" would become "Drop all" under a finger.
const picked = new Set();

export const letters = {
  enter(params) {
    for (const field of fields) field.value = params.get(field.name) ?? "";
    listed = Object.fromEntries(fields.filter((field) => field.value).map(({ name }) => [name, params.get(name)]));
    turnTo([""]);
  },

  async refresh() {
    const asked = cursors;
    const { states = [], ...rest } = selectionOf(listed);
    const query = new URLSearchParams([...Object.entries(rest), ...states.map((state) => ["state", state])]);
    if (cursors.length > 1) query.set("after", cursors.at(-1));
    const reply = await get(`api/dead?${query}&limit=${pageSize}`);
    if (asked !== cursors) return;
    if (reply.messages.length === 0 && cursors.length > 1) {
      turnTo(cursors.slice(0, -1));
      return letters.refresh();
    }
    page = { ...reply, messages: reply.messages.map((m, place) => ({ ...m, place })), loaded: true };
    document.title = "Dead letters · Outfuse";
    letters.draw();
  },

  draw() {
    const { messages, next, more, loaded } = page;
    showLetters(messages);
    byId("no-letters").hidden = !loaded || messages.length > 0;
    byId("pages").hidden = !more && cursors.length === 1;
    setText(byId("pages").firstElementChild, more && !next ? `The oldest ${pageSize}. The rest need the token.` : `Page ${cursors.length}, oldest first`);
    byId("earlier").disabled = cursors.length === 1;
    byId("later").disabled = !next;
    drawActions();
  },
};

function drawActions() {
  const which = picked.size > 0 ? count(picked.size) : Object.keys(typed()).length > 0 ? "all matching" : "all";
  setText(byId("replay"), `Replay ${which}`);
  setText(byId("drop"), `Drop ${which}`);
  byId("replay").disabled = byId("drop").disabled = picked.size === 0 && page.loaded && page.messages.length === 0 && isListed(typed());

  const here = shelfIDs().filter((id) => picked.has(id)).length;
  const elsewhere = page.loaded && here < picked.size ? `, ${count(picked.size - here)} not on this page` : "";
  setText(byId("picked"), picked.size > 0 ? `${count(picked.size)} selected${elsewhere}` : "Select page");
  byId("unpick").hidden = picked.size === 0;
  byId("pick-page").disabled = shelfIDs().length === 0;
  byId("pick-page").checked = here > 0 && here === page.messages.length;
  byId("pick-page").indeterminate = here > 0 && here < page.messages.length;
}

const shelfIDs = () => page.messages.flatMap((m) => m.shelf_id ?? []);

// typed returns the filters as the form shows them, whether or not Enter has been pressed.
function typed() {
  // An input drops line breaks, which a name from the address may have.
  const valueOf = ({ name, value }) => (listed[name]?.replace(/[\r\n]/g, "") === value ? listed[name] : value);
  return Object.fromEntries(fields.filter((field) => field.value).map((field) => [field.name, valueOf(field)]));
}

const isListed = (filters) => fields.every(({ name }) => filters[name] === listed[name]);

function listTyped() {
  location.hash = `dead?${new URLSearchParams(typed())}`;
}

function selectionOf({ state, minutes, ...rest }) {
  return { ...rest, ...(state && { states: [state] }), ...(minutes && { since: new Date(now() - minutes * 60_000).toISOString() }) };
}

function turnTo(latest) {
  [cursors, page] = [latest, { messages: [] }];
  letters.draw();
}

function pick(ids, wanted) {
  for (const id of ids) wanted ? picked.add(id) : picked.delete(id);
  letters.draw();
}

function makeLetter() {
  const p = fromTemplate("letter");
  return {
    root: p.root,
    update(m) {
      p.pick.hidden = p.open.hidden = !m.shelf_id;
      p.pick.checked = picked.has(m.shelf_id);
      p.pick.onchange = () => pick([m.shelf_id], p.pick.checked);
      p.open.onclick = () => openMessage(m);
      setLabel(p.pick, `Select ${m.id ?? ""}`);
      setText(p.topic, m.topic);
      setText(p.subscription, m.subscription ?? "");
      setText(p.blocks, m.blocks_key ? "blocks its key" : "");
      setText(p.open, m.id ?? "");
      setText(p.reason, m.reason || m.state);
      // A consumer retries its dead letters by itself.
      p.reason.dataset.tone = !m.reason || m.state === "waiting" ? "held" : m.subscription && m.state === "dead" ? "warn" : "bad";
      setText(p.since, `${span(secondsSince(m.since))} ago`);
      p.since.title = date(m.since);
      setText(p.error, m.last_error ?? "");
    },
  };
}

form.onsubmit = form.onchange = (event) => {
  event.preventDefault();
  listTyped();
};
form.oninput = drawActions;

byId("pick-page").onchange = ({ target }) => pick(shelfIDs(), target.checked);
byId("unpick").onclick = () => pick([...picked], false);

for (const action of ["replay", "drop"]) {
  byId(action).onclick = async () => {
    const [filters, ids] = [typed(), [...picked]];
    if (!isListed(filters)) listTyped();
    const done = await change(action, { ...selectionOf(filters), ...(ids.length > 0 ? { shelf_ids: ids } : { all: true }) });
    if (done) pick(ids, false);
  };
}

const turn = (latest) => (turnTo(latest), dispatchEvent(new Event("acted")));
byId("earlier").onclick = () => turn(cursors.slice(0, -1));
byId("later").onclick = () => turn([...cursors, page.next]);
