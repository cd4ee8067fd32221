// Copy buttons, picking many rows, the theme, the menu, and the key that finds a workload.
import "./forms.js";
import "./presets.js";

const byId = (id) => document.getElementById(id);
const pickable = () => [...document.querySelectorAll("input[type=checkbox][name=picked]")];

async function copy(button) {
  const source = byId(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent.trim());
    button.textContent = "Copied";
  } catch {
    // Browsers offer the clipboard only over HTTPS and on this machine.
    document.getSelection().selectAllChildren(source);
    button.textContent = "Selected: press Ctrl+C";
  }
  byId("announcer").textContent = button.textContent;
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

// Picks outlive paging and filtering: those that are out of sight travel as hidden fields.
const picks = new Set(pickable().filter((box) => box.checked).map((box) => box.value));

function showPicks() {
  const form = byId("selection");
  if (!form) return;
  const boxes = pickable();
  for (const box of boxes) box.checked = picks.has(box.value);
  if (byId("pick-all")) byId("pick-all").checked = boxes.length > 0 && boxes.every((box) => box.checked);
  form.querySelectorAll("input[type=hidden][name=picked]").forEach((field) => field.remove());
  const unseen = [...picks].filter((value) => !boxes.some((box) => box.value === value));
  form.append(...unseen.map((value) => Object.assign(document.createElement("input"), { type: "hidden", name: "picked", value })));
  form.querySelector("[data-picked-count]").textContent = `${picks.size} picked${unseen.length ? `, ${unseen.length} out of sight` : ""}`;
  form.hidden = picks.size === 0 && !form.querySelector("[role=alert], .errorlist");
}

function pick(boxes, wanted) {
  for (const box of boxes) picks[wanted ? "add" : "delete"](box.value);
  showPicks();
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // Coming back to the system's theme means following it again.
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("zonewise-theme", root.dataset.theme);
}

const CLICKS = {
  "[data-copy]": copy,
  "[data-theme-switch]": switchTheme,
  "[data-menu]": (button) => (button.ariaExpanded = button.ariaExpanded !== "true"),
  "[data-pick-all]": (box) => pick(pickable(), box.checked),
  "input[name=picked]": (box) => pick([box], box.checked),
};
document.addEventListener("click", (event) => {
  for (const [selector, act] of Object.entries(CLICKS)) {
    const control = event.target.closest(selector);
    if (control) act(control);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select, textarea")) return;
  event.preventDefault();
  (document.querySelector("main [type=search]") ?? document.querySelector("[type=search]"))?.focus();
});

// A request that asks the cluster can take seconds. Coming back through history must not show it as still running.
document.addEventListener("submit", (event) => {
  if (event.target.method === "post" && event.submitter && !("download" in event.target.dataset)) event.submitter.ariaBusy = true;
});
addEventListener("pageshow", () => document.querySelectorAll("button[aria-busy]").forEach((button) => (button.ariaBusy = null)));

// A page that comes back from the browser's history has a used key, with which its buttons would do nothing.
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  const key = crypto.getRandomValues(new Uint32Array(6)).join("-");
  for (const field of document.getElementsByName("form_key")) field.value = key;
});

document.addEventListener("refreshed", showPicks);
showPicks();
