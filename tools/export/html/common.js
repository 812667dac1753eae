// common.js: formats and small widgets. The scripts share one scope, in the order that html.c lists.
// Text enters the page only as text nodes and canvas text, never as markup.
"use strict";

const $ = (selector) => document.querySelector(selector);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const present = (parts) => parts.flat(2).filter((part) => part || part === 0);
const joined = (...parts) => present(parts).join(" · ");

/** element("p.hint", "text", child), with any falsy child left out. */
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  return fill(made, ...children);
}

function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
  return parent;
}

const having = (made, properties) => Object.assign(made, properties);

function styled(made, styles) {
  for (const [name, value] of Object.entries(styles)) made.style.setProperty(name, value);
  return made;
}

const swatch = (colour) => styled(element("i.swatch"), { background: `var(${colour})` });

const NUMBERS = new Intl.NumberFormat("en-US");
const count = (number) => (number === null ? "unknown" : NUMBERS.format(number));
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const exactly = (bytes) => counted(bytes, "byte");
const shortPlace = (place) => place.slice(place.lastIndexOf("/") + 1);
const words = (name) => name.replaceAll("_", " ");

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return `${share.toFixed(share < 10 ? 1 : 0)}%`;
}

function size(bytes) {
  if (bytes === null) return "unknown";
  if (bytes < 0) return `−${size(-bytes)}`;
  if (bytes < 1024) return `${bytes} B`;
  let value = bytes / 1024;
  let unit = 0;
  for (; value >= 1023.5; unit++) value /= 1024;
  return `${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${"KMGTPE"[unit]}iB`;
}

/** A time in microseconds, with enough digits to tell apart two that differ by `precision`. */
function clock(time, precision = 1000) {
  const digits = clamp(6 - Math.floor(Math.log10(precision)), 0, 6);
  const seconds = Number((time / 1e6).toFixed(digits));
  if (seconds < 120) return `${seconds.toFixed(digits)} s`;
  const tail = (seconds % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const minutes = String(Math.floor(seconds / 60) % 60).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${minutes}:${tail}`;
}

function duration(time) {
  if (time < 1000) return `${time} µs`;
  return time < 1e6 ? `${(time / 1000).toFixed(1)} ms` : clock(time, time < 12e7 ? 1e5 : 1e6);
}

/** The index of the last of the sorted `values` that is at most `value`, or -1. */
function lastAtMost(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** A row of buttons, one of them pressed. `options` are [value, label]. */
function choice(parent, options, chosen, choose) {
  const hadFocus = parent.contains(document.activeElement);
  fill(parent, options.map(([value, label]) =>
    having(element("button", label), {
      ariaPressed: String(value === chosen),
      onclick: () => choose(value),
    })));
  parent.hidden = options.length < 2;
  if (hadFocus) parent.querySelector("[aria-pressed=true]")?.focus();
}

function showTip(event, ...children) {
  const tip = having(fill($("#tip"), ...children), { hidden: false });
  styled(tip, { left: 0, top: 0 });
  const [width, height] = [tip.offsetWidth + 16, tip.offsetHeight + 16];
  const { clientX: x, clientY: y } = event;
  styled(tip, {
    left: `${Math.max(0, x + width < innerWidth - 16 ? x + 16 : x - width)}px`,
    top: `${y + height < innerHeight ? y + 16 : y - height}px`,
  });
}

function hideTip() {
  $("#tip").hidden = true;
}

const figureRow = (colour, name, bytes, isExact, title = name) =>
  element("div.row", colour && swatch(colour), having(element("span.cut", name), { title }),
    element("b", size(bytes)), isExact && element("small", `${count(bytes)} B`));

/** Sizes a canvas for the screen's density. `ink` turns a CSS variable's name into its colour. */
function prepareCanvas(canvas, height) {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const inks = {};
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, ink: (name) => (inks[name] ??= style.getPropertyValue(name)) };
}
