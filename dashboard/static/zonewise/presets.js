// A preset changes only the settings that it names, and leaves whatever else has been ticked or typed.

const entriesOf = (line) => new Map(line.split(/\s+/).filter(Boolean).map((entry) => [entry.split("=")[0], entry]));
const valueOf = (entry) => entry.slice(entry.indexOf("=") + 1);
// By form or field: for each key of the last preset, what it wrote and what that replaced. The next preset takes these back.
const lastPresets = new WeakMap();

// `settings` reads and writes a key's entry, such as "spread=soft". Undefined stands for none.
function applyPreset(settings, line) {
  for (const [key, { wrote, replaced }] of lastPresets.get(settings.owner) ?? []) {
    if (settings.read(key) === wrote) settings.write(key, replaced);
  }
  const written = new Map();
  for (const [key, entry] of entriesOf(line)) {
    written.set(key, { wrote: entry, replaced: settings.read(key) });
    settings.write(key, entry);
  }
  lastPresets.set(settings.owner, written);
}

function inLine(field) {
  const write = (key, entry) => {
    const entries = entriesOf(field.value);
    if (entry) entries.set(key, entry);
    else entries.delete(key);
    field.value = [...entries.values()].join(" ");
  };
  return { owner: field, read: (key) => entriesOf(field.value).get(key), write };
}

function inControls(form) {
  const control = (key) => form.elements[key.replaceAll("-", "_")];
  return {
    owner: form,
    read: (key) => `${key}=${control(key).value}`,
    write: (key, entry) => (control(key).value = valueOf(entry)),
  };
}

document.addEventListener("click", (event) => {
  const preset = event.target.closest("[data-preset]");
  if (!preset || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const target = document.getElementById(preset.dataset.fills);
  const line = preset.dataset.preset;
  if (target.matches("form")) {
    applyPreset(inControls(target), line);
    // The editor states what is suggested even if its control is unchanged.
    applyPreset(inLine(target.elements.suggested), line);
    document.getElementById("filled-line").textContent = target.elements.suggested.value;
    document.getElementById("filled").hidden = false;
  } else {
    applyPreset(inLine(target), line);
  }
  target.dispatchEvent(new Event("input", { bubbles: true }));
});
