// Keeps each [data-live] region current by fetching the same page again, without disturbing the reader.
"use strict";

const FOCUSABLE = "a, button, summary, input, select, textarea, [tabindex]";
const served = new Map();
for (const region of document.querySelectorAll("[data-live]")) served.set(region.id, region.innerHTML);

function isInUse(region) {
  const selection = document.getSelection();
  if (!selection.isCollapsed && selection.containsNode(region, true)) return true;
  return [...region.querySelectorAll("input[type=text], textarea")].some(
    (field) => field === document.activeElement || field.value !== field.defaultValue,
  );
}

function replace(region, html) {
  const identity = (element) => element.id || element.getAttribute("href") || element.textContent;
  const focused = region.contains(document.activeElement) ? identity(document.activeElement) : null;
  const opened = [...region.querySelectorAll("details[open][id]")].map((details) => details.id);
  const scrolled = [...region.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  region.innerHTML = html;
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  region.querySelectorAll(".scroll").forEach((box, position) => (box.scrollLeft = scrolled[position] ?? 0));
  if (focused !== null) {
    [...region.querySelectorAll(FOCUSABLE)].find((element) => identity(element) === focused)?.focus({ preventScroll: true });
  }
}

function showTimes() {
  for (const time of document.querySelectorAll("time[data-ago]")) {
    const seconds = Math.max(0, Math.round((Date.now() - Date.parse(time.dateTime)) / 1000));
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([least]) => seconds >= least) ?? [1, "s"];
    time.textContent = `${Math.floor(seconds / size)} ${unit} ago`;
  }
}

async function refresh() {
  const notice = document.getElementById("disconnected");
  try {
    const reply = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(20000) });
    notice.hidden = reply.ok;
    if (!reply.ok) return;
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    for (const region of document.querySelectorAll("[data-live]")) {
      const html = page.getElementById(region.id)?.innerHTML;
      // A form's CSRF token is masked anew in every reply, which is no change.
      const meaning = (text) => text?.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");
      if (html !== undefined && meaning(html) !== meaning(served.get(region.id)) && !isInUse(region)) {
        served.set(region.id, html);
        replace(region, html);
      }
    }
    showTimes();
  } catch {
    notice.hidden = false;
  }
}

async function keepLive(milliseconds) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, milliseconds));
    if (!document.hidden) await refresh();
  }
}

showTimes();
setInterval(showTimes, 1000);
if (document.body.dataset.refresh) keepLive(1000 * Number(document.body.dataset.refresh));
