// Helpers that build elements. Strings only ever become text nodes, and the page's policy forbids setting HTML.

const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const INVISIBLE = /[\p{Default_Ignorable_Code_Point}\u2028\u2029]/u;
const INVISIBLE_IN_NAMES = /[\p{Default_Ignorable_Code_Point}\p{Cc}\u2800]|(?! )\p{Z}|^ | $/u;

function spell(character) {
  const code = character.codePointAt(0).toString(16).padStart(4, "0");
  return code.length > 4 ? `\\u{${code}}` : `\\u${code}`;
}

/** Escapes control characters, which could hide or reorder the text around them. */
function printable(text) {
  return String(text).replaceAll("\r\n", "\n").replace(UNPRINTABLE, spell);
}

/** Spells out and highlights the characters that cannot be seen, except for those inside an emoji. */
function markInvisible(text, invisible = INVISIBLE) {
  if (!invisible.test(text)) return [text];
  const parts = [];
  let end = 0;
  for (const { 1: character, index } of text.matchAll(new RegExp(`\\p{RGI_Emoji}|(${invisible.source})`, "gv"))) {
    if (!character) continue;
    parts.push(text.slice(end, index), el("mark", { title: "An invisible character" }, spell(character)));
    end = index + character.length;
  }
  return [...parts, text.slice(end)];
}

function nodes(children) {
  const kept = children.flat(Infinity).filter(Boolean);
  return kept.map((child) => (child instanceof Node ? child : printable(child)));
}

/** el("p.note", {title: "x"}, "text", otherElement). Children that are falsy are left out. */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of nodes(children)) node.append(child);
  return node;
}

function fill(node, ...children) {
  node.replaceChildren(...nodes(children));
}

const lastKeys = new WeakMap();

/** Redraws a node only when one of `keys` has changed, so that focus and selection stay where they are. */
function redraw(node, keys, draw) {
  const old = lastKeys.get(node);
  if (old && keys.every((key, index) => key === old[index])) return;
  lastKeys.set(node, keys);
  fill(node, draw());
}

/** A <details> element whose body is built when it is first opened. */
function fold(spec, summary, body, open = false) {
  const inside = el("div.inside");
  const draw = () => node.open && redraw(inside, [], body);
  const node = el(`details${spec}`, { toggle: draw }, el("summary", summary), inside);
  node.open = open;
  draw();
  return node;
}

const NUMBERS = new Intl.NumberFormat("en");
const number = (count) => NUMBERS.format(count);
const pluralize = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const oneLine = (text, limit = 300) => String(text).slice(0, limit).replace(/\s+/g, " ").trim();
const capitalize = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
const badge = (text, tone) => el(`span.badge.${tone}`, text);
const formatDate = (at) => new Date(at * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function dollars(cost) {
  return cost === null ? "unknown" : `$${cost.toFixed(cost >= 1 || !cost ? 2 : 4)}`;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

