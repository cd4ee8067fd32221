// Keeps each [data-live] region current by fetching the same page again, without disturbing the reader.

const PATIENCE = 60000;
const regions = () => document.querySelectorAll("[data-live]");
const served = new Map([...regions()].map((region) => [region.id, region.outerHTML]));
let latest = null;

function belongsToReader(attribute, element) {
  if (attribute === "open" || attribute === "checked") return true;
  // Without it, a list that was handed the focus would lose it at the next update.
  if (attribute === "tabindex" && element === document.activeElement) return true;
  return attribute === "value" && element.matches("textarea, input:is([type=text], [type=search])");
}

export function morph(element, content, morphStyle = "outerHTML") {
  const beforeAttributeUpdated = (attribute, node) => !belongsToReader(attribute, node);
  Idiomorph.morph(element, content, { morphStyle, callbacks: { beforeAttributeUpdated } });
}

function isInUse(region) {
  const selection = document.getSelection();
  if (!selection.isCollapsed && selection.containsNode(region, true)) return true;
  if (region.querySelector(".errorlist")) return true;
  // What a half-filled field belongs to may be gone from the new content.
  return [...region.querySelectorAll("input[type=text], textarea")].some((field) => field.value !== field.defaultValue);
}

function showTimes() {
  for (const time of document.querySelectorAll("time[data-ago]")) {
    const seconds = Math.max(0, Math.round((Date.now() - Date.parse(time.dateTime)) / 1000));
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([least]) => seconds >= least) ?? [1, "s"];
    const text = `${Math.floor(seconds / size)} ${unit} ago`;
    if (time.textContent !== text) time.textContent = text;
  }
}

// The browser holds the top of the view still, but a region that grows below that would push a field from under the hand.
function keepingFocusInPlace(change) {
  const focused = document.activeElement;
  const before = focused.getBoundingClientRect().top;
  const isInView = focused.matches("input, select, textarea") && before >= 0 && before < innerHeight;
  change();
  if (isInView && focused.isConnected) scrollBy(0, focused.getBoundingClientRect().top - before);
}

// These are new in every reply, which is no change. A second click must also send the same ones as the first.
function keepFormKeys(page) {
  for (const name of ["csrfmiddlewaretoken", "form_key"]) {
    const { value } = document.querySelector(`input[name=${name}]`);
    for (const field of page.getElementsByName(name)) field.value = value;
  }
}

function show(page, asked) {
  keepFormKeys(page);
  for (const region of regions()) {
    const fresh = page.getElementById(region.id);
    if (fresh && fresh.outerHTML !== served.get(region.id) && (asked || !isInUse(region))) {
      served.set(region.id, fresh.outerHTML);
      morph(region, fresh);
    }
  }
  showTimes();
}

// `asked` means that the reader changed the address. Their request replaces any that is under way.
export async function refresh(asked = false) {
  if (latest && !asked) return;
  latest?.abort();
  const own = (latest = new AbortController());
  const [main, notice] = ["main", "disconnected"].map((id) => document.getElementById(id));
  main.ariaBusy = asked;
  try {
    const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE)]);
    const reply = await fetch(location.href, { redirect: "error", signal });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    // An error page has nothing to show here. A refusal of what was typed is the usual page, and says what is wrong.
    notice.hidden = Boolean(page.getElementById("main")) && !page.getElementById("failure");
    if (!notice.hidden) return;
    document.body.dataset.refresh = page.body.dataset.refresh;
    keepingFocusInPlace(() => show(page, asked));
    document.dispatchEvent(new Event("refreshed"));
  } catch {
    notice.hidden = own.signal.aborted;
  } finally {
    if (latest === own) [latest, main.ariaBusy] = [null, false];
  }
}

async function keepLive() {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, 1000 * (Number(document.body.dataset.refresh) || 1)));
    if (document.body.dataset.refresh && !document.hidden) await refresh();
  }
}

showTimes();
setInterval(showTimes, 1000);
keepLive();
