/** @import { Report } from "./report.d.ts" */
import { el, patch } from "./dom.js";
import { subscription } from "./view.js";

/**
 * @param {string} id
 * @param {string} text
 */
function say(id, text) {
  const element = document.getElementById(id);
  if (element && element.textContent !== text) element.textContent = text;
}

/** @returns {Promise<Report | null>} null if the sidecar does not answer */
async function load() {
  try {
    const response = await fetch("v1/status?history", { signal: AbortSignal.timeout(10_000) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const report = await load();
  setTimeout(refresh, 1000);
  // Figures that have stopped moving must not pass for live ones.
  document.body.classList.toggle("lost", !report);
  say("link", report ? "live" : "the sidecar does not answer");
  const main = document.querySelector("main");
  if (!report || !main) return;
  say("version", report.version);
  patch(main, el("main", ...report.subscriptions.map(subscription)));
}

await refresh();
