/** @import { Finding, Place, Subscription } from "./report.d.ts" */
/** @import { Series } from "./chart.js" */
/** @import { Child } from "./dom.js" */
import { chart } from "./chart.js";
import { el } from "./dom.js";
import { compact, count, duration, mebibytes } from "./format.js";

/** Findings for which nothing is delivered. */
const outages = new Set(["kafka", "app_absent", "app_failing", "registry", "undecodable"]);

/** @param {Subscription} s */
export function subscription(s) {
  const app = s.app_error ? "down" : s.health;
  const diagnosis = s.diagnosis.length > 0 ? s.diagnosis.map(finding) : [allWell(s)];
  return el(
    "section",
    el(
      "div.title",
      el("h2", s.name),
      el(`span.chip.${s.phase === "running" ? "green" : "amber"}`, s.phase),
      el(`span.chip.${app === "healthy" ? "green" : "red"}`, `app ${app}`),
      ...[`group ${s.group}`, `${s.mode} mode`, `ordering: ${s.ordering}`].map((text) => el("span.chip", text)),
    ),
    el("div.stack", ...diagnosis),
    el("div.row.charts", ...charts(s)),
    el("div.row", ...tiles(s)),
    el("div.row.tables", partitions(s), hotKeys(s)),
    ...(s.held_keys.length > 0 ? [heldKeys(s)] : []),
    troubled(s),
  );
}

/** @param {Finding} f */
function finding(f) {
  const card = el(`div.card.finding.${outages.has(f.code) ? "red" : "amber"}`);
  card.append(el("p.problem", f.problem), el("p.soft", f.remedy));
  if (f.command) card.append(el("code.command", f.command));
  return card;
}

/** @param {Subscription} s */
const allWell = (s) => el(`div.card.finding.${s.phase === "running" ? "green" : "blue"}`, el("p.problem", s.summary));

/**
 * @param {string} value
 * @param {string} unit
 */
const figure = (value, unit) => el("p.figure", value, el("span.unit", unit));

/** @param {Subscription} s */
function charts(s) {
  /** @type {(title: string, now: Child, format: (n: number) => string, series: Series[]) => Node} */
  const card = (title, now, format, series) =>
    el(
      "div.card",
      el("p.legend", ...(series.length > 1 ? series : []).map((one) => el(`span.series.${one.tone}`, one.name))),
      el("h3", title),
      now,
      chart(title, s.history ?? [], series, format),
    );
  const { finished_per_second, p50_ns, p99_ns } = s.rates;
  const latency = p50_ns ? figure(duration(p50_ns), `p99 ${duration(p99_ns)}`) : figure("–", "no recent answers");
  return [
    card("Rate", figure(count(finished_per_second), "records/s"), compact, [
      { name: "finished", tone: "blue", value: (p) => p.finished_per_second },
      { name: "failed", tone: "red", value: (p) => p.failed_per_second },
    ]),
    card("Lag", figure(count(s.lag), "records"), compact, [{ name: "lag", tone: "amber", value: (p) => p.lag }]),
    card("Handler latency", latency, duration, [
      { name: "p50", tone: "green", value: (p) => p.p50_ns || null },
      { name: "p99", tone: "blue", value: (p) => p.p99_ns || null },
    ]),
  ];
}

/**
 * @param {number} part
 * @param {number} whole
 */
function bar(part, whole) {
  const element = document.createElement("progress");
  element.value = whole > 0 ? part / whole : 0;
  return element;
}

/** @param {Subscription} s */
function tiles(s) {
  /** @type {(title: string, value: string, unit: string, below: Child) => Node} */
  const tile = (title, value, unit, below) => el("div.card", el("h3", title), figure(value, unit), below);
  /** @type {(title: string, counts: Record<string, number> | null) => Node} */
  const byCause = (title, counts) => {
    const causes = Object.entries(counts ?? {}).filter(([, n]) => n > 0);
    const detail = causes.map(([cause, n]) => `${count(n)} ${cause}`).join(", ");
    return tile(title, count(causes.reduce((sum, [, n]) => sum + n, 0)), "", el("p.soft", detail || "none"));
  };
  const limit = `of ${count(s.limit)}${s.limit < s.max ? ` (max ${count(s.max)})` : ""}`;
  const held = el("p.soft", `${count(s.ready)} ready, ${count(s.backoff)} in backoff`);
  const buffer = `of ${mebibytes(s.buffer_limit)} MiB`;
  return [
    tile("In flight", count(s.in_flight), limit, bar(s.in_flight, s.limit)),
    tile("Buffer", mebibytes(s.buffer_bytes), buffer, bar(s.buffer_bytes, s.buffer_limit)),
    tile("Behind their keys", count(s.waiting), "", held),
    byCause("Dead letters", s.dead_letters),
    byCause("Skipped or forwarded", { ...s.skipped, forwarded: s.forwarded }),
  ];
}

/**
 * @param {string} title
 * @param {string[]} columns those that hold numbers begin with #
 * @param {Child[][]} rows
 */
function table(title, columns, rows) {
  /** @type {(tag: string, cells: Child[]) => Node} */
  const row = (tag, cells) =>
    el("tr", ...cells.map((cell, i) => el(columns[i]?.startsWith("#") ? `${tag}.number` : tag, cell)));
  const names = columns.map((column) => column.replace("#", ""));
  const body = el("table", el("thead", row("th", names)), el("tbody", ...rows.map((cells) => row("td", cells))));
  return el("div.card", el("h3", title), el("div.scroll", rows.length > 0 ? body : el("p.soft", "none")));
}

/** @param {Place} p */
const place = (p) => `${p.topic}/${p.partition}`;

/** @param {Subscription} s */
function partitions(s) {
  const rows = (s.partitions ?? []).map((p) => [
    el("code", place(p)),
    count(p.offset),
    count(p.lag),
    bar(p.lag, s.lag),
    p.oldest_age_ns > 0 ? duration(p.oldest_age_ns) : "–",
    p.paused ? el("span.chip.amber", "paused") : p.full ? el("span.chip", "buffer full") : "",
  ]);
  return table("Partitions", ["Partition", "#Offset", "#Lag", "", "#Oldest", ""], rows);
}

/** @param {Subscription} s */
function hotKeys(s) {
  const rows = s.hot_keys.map((k) => [
    el("code", k.key_text),
    el("code", place(k)),
    `${(k.share * 100).toFixed(1)}%`,
    bar(k.share, 1),
    count(k.waiting),
  ]);
  return table("Hottest keys", ["Key", "Partition", "#Share", "", "#Waiting"], rows);
}

/** @param {Subscription} s */
function heldKeys(s) {
  const rows = s.held_keys.map((k) => [
    el("code", k.key_text),
    el("code", `${place(k)}/${k.offset}`),
    count(k.letters),
    duration(k.for_ns),
    k.next,
    k.cause,
    k.reason,
  ]);
  const columns = ["Key", "First record", "#Letters", "#For", "Next", "Cause", "Reason"];
  return table(`Held keys: ${count(s.held.keys)}`, columns, rows);
}

/** @param {Subscription} s */
function troubled(s) {
  const rows = s.troubled.map((t) => [
    el("code", `${place(t)}/${t.offset}`),
    el("code", t.key_text),
    t.state,
    count(t.attempts),
    duration(t.for_ns),
    count(t.behind),
    t.reason,
  ]);
  return table("Failing or slow records", ["Record", "Key", "State", "#Attempts", "#For", "#Behind", "Reason"], rows);
}
