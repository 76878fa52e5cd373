/** @import { Point } from "./report.d.ts" */
import { svg } from "./dom.js";
import { duration } from "./format.js";

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} tone a colour class
 * @property {(point: Point) => number | null} value null leaves a gap
 */

const [left, right, top, bottom] = [46, 356, 8, 112];

/**
 * The least of 2, 4, 6, 8 and 10 times a power of ten that holds n, so that its half is round too.
 * @param {number} n
 */
function ceiling(n) {
  const unit = 2 * 10 ** Math.floor(Math.log10(n));
  return Math.ceil(n / unit) * unit;
}

/**
 * Draws the series over the time that points cover, from zero up.
 * @param {string} title
 * @param {Point[]} points
 * @param {Series[]} series
 * @param {(n: number) => string} format
 */
export function chart(title, points, series, format) {
  const end = points.at(-1)?.time_ms ?? 0;
  const span = Math.max(30_000, end - (points[0]?.time_ms ?? end));
  const most = ceiling(Math.max(2, ...series.flatMap((s) => points.map((p) => s.value(p) ?? 0))));
  const x = (/** @type {Point} */ p) => (right - ((end - p.time_ms) / span) * (right - left)).toFixed(1);
  const y = (/** @type {number} */ n) => bottom - (n / most) * (bottom - top);

  const axes = [0, most / 2, most].flatMap((n) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(n), y2: y(n) }),
    svg("text", { class: "tick", x: left - 6, y: y(n) + 3, "text-anchor": "end" }, n === 0 ? "0" : format(n)),
  ]);
  axes.push(
    svg("text", { class: "tick", x: left, y: bottom + 15 }, `${duration(Math.round(span / 1e3) * 1e9)} ago`),
    svg("text", { class: "tick", x: right, y: bottom + 15, "text-anchor": "end" }, "now"),
  );
  const lines = series.toReversed().flatMap((s) => {
    let [curve, area] = ["", ""];
    for (const run of runs(points, s)) {
      const path = run.map((p) => `${x(p)},${y(s.value(p) ?? 0).toFixed(1)}`).join("L");
      curve += `M${path}h0`;
      area += `M${path}V${bottom}H${run[0] ? x(run[0]) : left}Z`;
    }
    return [svg("path", { class: `area ${s.tone}`, d: area }), svg("path", { class: `curve ${s.tone}`, d: curve })];
  });
  return svg("svg", { class: "chart", viewBox: "0 0 360 130", role: "img", "aria-label": title }, ...axes, ...lines);
}

/**
 * Splits points at the gaps in a series.
 * @param {Point[]} points
 * @param {Series} series
 */
function runs(points, series) {
  /** @type {Point[][]} */
  const all = [[]];
  for (const p of points) {
    if (series.value(p) === null) all.push([]);
    else all.at(-1)?.push(p);
  }
  return all.filter((run) => run.length > 0);
}
