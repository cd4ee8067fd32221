// Forms that take effect as they change: filters kept in the address, and predictions that follow an editor.
import { morph, refresh } from "./live.js";

const TYPING_PAUSE = 300;

function onceSettled(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, TYPING_PAUSE);
  };
}

function go(address, record) {
  if (new URL(address, location.href).search !== location.search) history[record](null, "", address);
  return refresh(true);
}

// Brings an element into view and hands it the focus, so that the keyboard goes on from there.
function reveal(element, block) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

// `data-reveals` names what the link opens or returns to. A link to another page shows its list from the top.
async function swap(link) {
  const region = link.closest("[data-live]");
  const list = link.closest("[data-pages]")?.parentElement;
  const wanted = link.dataset.reveals;
  const done = go(link.href, "pushState");
  fillFromAddress();
  await done;
  const opened = document.getElementById(wanted);
  if (opened) reveal(opened, "nearest");
  else if (list) reveal(list, "start");
  else if (region && document.activeElement === document.body) reveal(region, "nearest");
}

function fillFromAddress() {
  const query = new URLSearchParams(location.search);
  for (const field of document.querySelectorAll("[data-instant] :is(input, select)[name]")) {
    if (field.type === "checkbox") field.checked = query.getAll(field.name).includes(field.value);
    else field.value = query.get(field.name) ?? "";
  }
}

function keepInAddress(form) {
  const apply = () => {
    const query = new URLSearchParams(location.search);
    for (const name of ["page", ...[...form.elements].map((field) => field.name)]) query.delete(name);
    for (const [name, value] of new FormData(form)) if (value) query.append(name, value);
    go(query.size ? `?${query}` : location.pathname, "replaceState");
  };
  form.addEventListener("change", apply);
  // Where half a word is an error, and not just a wider search, the form waits for the whole.
  if (form.dataset.instant !== "change") form.addEventListener("input", onceSettled(apply));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply();
  });
}

function follow(form) {
  const target = document.getElementById(form.dataset.follows);
  let latest;
  const update = async () => {
    latest?.abort();
    const own = (latest = new AbortController());
    const query = new URLSearchParams(new FormData(form));
    for (const name of ["csrfmiddlewaretoken", "form_key", "form_page"]) query.delete(name);
    target.ariaBusy = true;
    try {
      const reply = await fetch(`${form.dataset.source}?${query}`, { redirect: "error", signal: own.signal });
      if (!reply.ok) throw new Error(reply.statusText);
      morph(target, await reply.text(), "innerHTML");
    } catch {
      if (!own.signal.aborted) target.innerHTML = '<p class="dim">No prediction came. Send the form to see why.</p>';
    } finally {
      if (latest === own) target.ariaBusy = false;
    }
  };
  form.addEventListener("input", onceSettled(update));
  if ("atOnce" in form.dataset) update();
}

document.querySelectorAll("[data-instant]").forEach(keepInAddress);
document.querySelectorAll("[data-follows]").forEach(follow);

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  swap(link);
});
addEventListener("popstate", () => {
  fillFromAddress();
  if (document.querySelector("[data-swap], [data-instant]")) refresh(true);
});
