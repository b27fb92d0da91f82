// Improves pages that also work without it. Its one idea: ask for a page again, and swap in some of its parts.

const latest = new Map();

/** Replaces the elements with these ids by the server's new ones. Returns null if there was nothing to show. */
async function swap(ids, url, options = {}) {
  const turn = Symbol();
  latest.set(ids[0], turn);
  const response = await fetch(url, { ...options, headers: { "X-Live": "1" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (latest.get(ids[0]) !== turn) return null;
  if (!page.getElementById(ids[0])) {
    throw new Error(page.querySelector("main p")?.textContent ?? `The server answered ${response.status}.`);
  }
  const focused = document.activeElement?.id;
  for (const id of ids) {
    const [old, fresh] = [document.getElementById(id), page.getElementById(id)];
    if (old && fresh && !old.isEqualNode(fresh)) old.replaceWith(fresh);
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("swapped"));
  return response;
}

function toast(text) {
  const fresh = document.getElementById("toast").cloneNode();
  fresh.textContent = text;
  document.getElementById("toast").replaceWith(fresh);
}

const explain = (failure) => toast(failure instanceof TypeError ? "Assay cannot be reached." : failure.message);

async function whileBusy(id, work) {
  document.getElementById(id).ariaBusy = "true";
  try {
    return await work;
  } catch (failure) {
    explain(failure);
  } finally {
    document.getElementById(id).ariaBusy = null;
  }
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const question = submitter?.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  const parts = submitter?.dataset.swap?.split(" ");
  if (!parts) return;
  event.preventDefault();
  if (document.getElementById(parts[0]).ariaBusy) return;
  const body = new URLSearchParams(new FormData(form, submitter));
  const errors = [...form.querySelectorAll(".error[id]")].map((slot) => slot.id);
  const response = await whileBusy(parts[0], swap([...parts, ...errors], location.href, { method: "POST", body }));
  if (!response) return;
  const address = document.getElementById(parts[0]).dataset.address ?? (response.redirected && response.url);
  if (address) history.replaceState(null, "", address);
  markErrors();
  if (submitter.value.startsWith("reshape add")) {
    const keys = [...document.querySelectorAll(`#${parts[0]} [data-first]`)];
    keys.findLast((input) => !input.value)?.focus();
  }
});

function markErrors() {
  for (const control of document.querySelectorAll("[data-error]")) {
    control.ariaInvalid = document.getElementById(control.dataset.error)?.textContent ? "true" : null;
  }
  const first = document.querySelector(".error:not(:empty)");
  for (let fold = first; (fold = fold?.parentElement.closest("details")); ) fold.open = true;
  first?.scrollIntoView({ block: "nearest" });
}

// Leaving the editor with unsaved changes asks first.
let unsaved = false;
document.addEventListener("input", ({ target }) => (unsaved ||= Boolean(target.closest(".editor"))));
window.addEventListener("submit", (event) => (unsaved &&= event.defaultPrevented));
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

document.addEventListener("change", ({ target }) => {
  if ("submits" in target.dataset) target.form.requestSubmit();
});

document.addEventListener("click", async (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
  const copy = event.target.closest("[data-copy]");
  if (copy) {
    const source = copy.parentElement.querySelector("pre");
    getSelection().selectAllChildren(source);
    // The clipboard is closed to pages served over plain HTTP from another host.
    if (!navigator.clipboard) return toast("Selected. Copy it with Ctrl+C or ⌘C.");
    await navigator.clipboard.writeText(source.textContent);
    toast("Copied.");
  }
  const link = event.target.closest("a.step");
  if (link && !(event.metaKey || event.ctrlKey || event.shiftKey)) {
    event.preventDefault();
    document.querySelector("a.step[aria-current]")?.removeAttribute("aria-current");
    link.ariaCurrent = "true";
    history.replaceState(null, "", link.href);
    whileBusy("event", swap(["event"], link.href));
  }
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.isComposing) return;
  if (key === "Enter" && (event.metaKey || event.ctrlKey)) {
    event.preventDefault();
    return target.form?.querySelector("[data-runs]")?.click();
  }
  if (key === "Escape") {
    const menu = document.querySelector(".menu[open]");
    menu?.removeAttribute("open");
    return menu ? menu.firstElementChild.focus() : target.matches("input") && target.blur();
  }
  if (target.matches("input, textarea, select") || event.metaKey || event.ctrlKey || event.altKey) return;
  const direction = { j: 1, k: -1, ...(target.matches("a.step") && { ArrowDown: 1, ArrowUp: -1 }) }[key];
  if (direction && move(direction)) return event.preventDefault();
  const control = key.length === 1 && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!control || event.repeat) return;
  event.preventDefault();
  control.matches("input") ? control.select() : control.click();
});

/** Goes to the next or previous row of a list, or step of a trace. */
function move(direction) {
  const rows = [...document.querySelectorAll("a.step, a.whole-row")];
  const at = rows.findIndex((row) => row.ariaCurrent || (row === document.activeElement && !row.matches(".step")));
  const next = rows[at + direction];
  next?.focus();
  if (next?.matches(".step")) next.click();
  return next;
}

for (const part of document.querySelectorAll("[data-load]")) {
  swap([part.id, ...(part.dataset.with?.split(" ") ?? [])], part.dataset.load).catch((failure) => {
    part.querySelector("p").textContent = failure.message;
  });
}

(async function poll() {
  const ids = [...document.querySelectorAll("[data-poll]")].map((part) => part.id);
  if (!ids.length) return;
  await new Promise((wake) => setTimeout(wake, 1500));
  // A server that is restarting is asked again on the next turn.
  if (!document.hidden) await swap(ids, location.href).catch(() => {});
  poll();
})();

for (const button of document.querySelectorAll("[data-copy]")) button.hidden = false;
document.querySelector("a.step[aria-current]")?.scrollIntoView({ block: "nearest" });
document.querySelector(".tabs [aria-current], .sections [aria-current]")?.scrollIntoView({ block: "nearest" });
markErrors();
