"use strict";
// Whatever the server sends becomes a text node, and never markup.

const INTERVAL_MS = 1000;
const PATIENCE_MS = 8000;
const POINTS = 60;
const KINDS = ["reads", "writes"];

const find = (selector) => document.querySelector(selector);
const whole = (number) => Math.round(number).toLocaleString("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

/** In the largest of `units`, which are pairs of size and name, that it reaches. */
function scaled(number, units) {
  const [size, name] = units.findLast(([size]) => number >= size) ?? units[0];
  return number == null ? "–" : `${+(number / size).toPrecision(3)} ${name}`;
}
// The server times how long a request waits, and most reads do not.
const latency = (micros) => (micros === 0 ? "no wait" : scaled(micros, [[1, "µs"], [1e3, "ms"], [1e6, "s"]]));
const bytes = (count) => scaled(count, [[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"]]);
const age = (ms) => scaled(ms - (ms % 1000), [[1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "days"]]);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}
const text = (...children) => element("td", "", ...children);
const code = (child) => element("td", "code", child);
const number = (child) => element("td", "number", child);
const badge = (tone, label) => element("span", `badge ${tone}`, label);
const figure = (label, value, tone = "") =>
  element("div", "", element("dt", "", label), element("dd", tone, value));

function fill(table, rows, ifNone) {
  const note = [Object.assign(element("td", "faint", ifNone), { colSpan: 9 })];
  const filled = (rows.length ? rows : [note]).map((cells) => element("tr", "", ...cells));
  find(`${table} tbody`).replaceChildren(...filled);
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.append(...children);
  return made;
}

/** The least round number that is not below `value`. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((factor) => factor * unit >= value);
}

/** `points` has, for each second, a value of each kind. */
function chart(section, points, format, formatAxis) {
  const svg = find(`${section} svg`);
  const { width, height } = svg.getBoundingClientRect();
  const [left, top, bottom] = [52, 10, height - 20];
  const most = ceiling(Math.max(10, ...points.flat()));
  const slots = Math.max(points.length, 11) - 1;
  const x = (index) => width - ((points.length - 1 - index) * (width - left)) / slots;
  const y = (value) => bottom - ((value ?? 0) / most) * (bottom - top);
  const grid = [0, most / 2, most].flatMap((value) => [
    shape("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    shape("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, value ? formatAxis(value) : "0"),
  ]);
  const curves = KINDS.map((kind, column) => {
    const line = points.map((point, index) => `${x(index)},${y(point[column])}`).join(" ");
    const area = `${x(0)},${bottom} ${line} ${width},${bottom}`;
    return shape("g", { class: kind }, shape("polygon", { points: area }), shape("polyline", { points: line }));
  });
  const from = shape("text", { x: left, y: height - 3 }, `${slots} s ago`);
  const to = shape("text", { x: width, y: height - 3, "text-anchor": "end" }, "now");
  svg.replaceChildren(...grid, ...curves, from, to);
  const latest = points.at(-1) ?? [];
  const legend = KINDS.map((kind, column) =>
    figure(["Reads", "Writes"][column], latest[column] == null ? "–" : format(latest[column]), kind));
  find(`${section} dl`).replaceChildren(...legend);
}

function announce(tone, state, trouble) {
  Object.assign(find("#state"), { className: `badge ${tone}`, textContent: state });
  Object.assign(find("#trouble"), { hidden: !trouble, textContent: trouble ?? "" });
  document.title = `Zabra: ${state}`;
}

function showTotals(now) {
  find("#who").textContent = now.id == null ? now.host : `member ${now.id} on ${now.host}`;
  find("#version").textContent = `ZooKeeper ${now.version}`;
  announce(now.trouble ? "bad" : "good", now.mode, now.trouble);
  find("#totals").replaceChildren(
    figure("Last zxid", now.zxid),
    figure("Nodes", whole(now.nodes)),
    figure("Data", bytes(now.bytes)),
    figure("Sessions", whole(now.sessions)),
    figure("Connections", whole(now.connections)),
    figure("Watches", whole(now.watches)),
    figure("Waiting requests", whole(now.outstanding)),
    figure("Uptime", age(now.uptime_ms)),
  );
}

function showMembers({ members, id, mode }) {
  const tones = { "in sync": "good", "catching up": "warn", connected: "good" };
  const follows = mode === "follower" || mode === "observer";
  find("#members-note").textContent = follows ? "the leader's page has each one's lag" : "";
  fill("#members", members.map((member) => [
    text(`${member.id}`, element("small", "", member.id === id ? "this one" : "")),
    code(member.address),
    text(element(member.role === "leader" ? "b" : "span", "", member.role)),
    text(member.state ? badge(tones[member.state] ?? "bad", member.state) : "–"),
    number(member.lag == null ? "–" : whole(member.lag)),
  ]), "This server is standalone.");
}

/** `before` is the previous answer of the same process, if there is one. */
function showActivity(now, before) {
  const seconds = before && (now.uptime_ms - before.uptime_ms) / 1000;
  if (before) {
    const gained = (kind, field) => now[kind][field] - before[kind][field];
    rates.push(KINDS.map((kind) => gained(kind, "count") / seconds));
    const average = (kind) => Math.round(gained(kind, "total_us") / gained(kind, "count"));
    waits.push(KINDS.map((kind) => (gained(kind, "count") ? average(kind) : null)));
  }
  [rates, waits].forEach((points) => points.splice(0, before ? points.length - POINTS - 1 : Infinity));
  chart("#rates", rates, whole, brief);
  chart("#waits", waits, latency, latency);

  const timed = { Reads: now.reads, Writes: now.writes, "Log flushes": now.flushes };
  fill("#latencies", Object.entries(timed).map(([label, { percentiles_us }]) =>
    [text(label), ...percentiles_us.map((micros) => number(latency(micros)))]));

  fill("#threads", Object.entries(now.cpu_seconds).map(([name, used]) => {
    const share = `${Math.min(100, Math.round((100 * (used - before?.cpu_seconds[name])) / seconds) || 0)}%`;
    const bar = element("span", "bar");
    bar.style.setProperty("--share", share);
    return [text(name), text(bar), number(before ? share : "–")];
  }));

  fill("#clients", now.clients.map((client) => [
    code(client.address),
    code(client.session),
    text(client.last_operation),
    number(whole(client.waiting)),
    number(latency(client.latency_us)),
    number(whole(client.requests)),
    number(whole(client.per_second)),
  ]), "No client is connected.");
}

const [rates, waits] = [[], []];

async function refresh(before) {
  let now;
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(PATIENCE_MS) });
    now = await response.json();
  } catch {
    announce("bad", "no answer", "The server does not answer. These are its last figures.");
  }
  setTimeout(refresh, INTERVAL_MS, now);
  document.body.classList.toggle("stale", !now);
  if (now) {
    showTotals(now);
    showMembers(now);
    showActivity(now, before?.uptime_ms < now.uptime_ms ? before : undefined);
  }
}

refresh();
