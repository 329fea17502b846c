// The keyboard, and updating in place. The server makes and escapes all HTML.
"use strict";

const EVERY_MS = 3000;
const TYPING_MS = 150;
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const onPage = (name) => document.body.classList.contains(name);

// Only the parts that the server has changed are replaced, so that the rest keep their state.
const served = new Map(all("[data-live]").map((part) => [part.id, part.innerHTML]));
let latest = 0;

async function update() {
  const turn = ++latest;
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(15000) }).catch(() => null);
  const html = answer?.ok && (await answer.text().catch(() => null));
  if (turn !== latest) return;
  if (answer?.redirected) return location.reload(); // The session is over.
  one("#stale").hidden = Boolean(html);
  if (!html) return;
  const focused = document.activeElement;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const part of fresh.querySelectorAll("[data-live]")) {
    if (served.get(part.id) === part.innerHTML) continue;
    served.set(part.id, part.innerHTML);
    document.getElementById(part.id).replaceChildren(...part.childNodes);
  }
  if (!focused.isConnected) {
    const target = (control) => control.href ?? control.form?.action;
    all("a, button").find((each) => target(each) === target(focused))?.focus({ preventScroll: true });
  }
}

async function keepUpdating() {
  if (!document.hidden) await update();
  setTimeout(keepUpdating, EVERY_MS);
}

function filter() {
  const chosen = [...new FormData(one("#filters"))].filter(([, value]) => value !== "");
  history.replaceState(null, "", `/?${new URLSearchParams(chosen)}`);
  return update();
}

// A study's page steps through the worklist as it stood when the study was opened.
function remembered() {
  return JSON.parse(sessionStorage.getItem("worklist")) ?? { address: "/", studies: [] };
}

function step(by) {
  if (onPage("study")) {
    const { studies } = remembered();
    const here = studies.indexOf(location.pathname);
    if (here >= 0 && studies[here + by]) location.assign(studies[here + by]);
  } else {
    const rows = all(".row");
    rows[Math.max(0, rows.indexOf(document.activeElement) + by)]?.focus();
  }
}

function enlarge(figure) {
  for (const each of all("#hanging figure")) {
    each.classList.toggle("enlarged", each === figure && !each.classList.contains("enlarged"));
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("#hanging figure")) enlarge(target.closest("figure"));
  const row = target.closest("#rows tbody tr")?.querySelector(".row");
  if (!row) return;
  const studies = all(".row").map((link) => link.pathname);
  sessionStorage.setItem("worklist", JSON.stringify({ address: location.href, studies }));
  if (!target.closest("a") && getSelection().isCollapsed) location.assign(row.href);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = target.matches("input:not([type=checkbox]), select");
  const steps = onPage("worklist") ? { j: 1, k: -1, ArrowDown: 1, ArrowUp: -1 } : { j: 1, k: -1 };
  const control = all("[data-key]").find((each) => each.dataset.key === key);
  if (typing && key === "Escape") target.blur();
  else if (typing && !(key === "ArrowDown" && target.type === "search")) return;
  else if (key in steps) step(steps[key]);
  else if (key === "Escape" && one(".enlarged")) enlarge(null);
  else if (key === "Escape" && onPage("study")) location.assign(remembered().address);
  else if (control?.type === "search") control.focus(), control.select();
  else if (control) control.click();
  else return;
  event.preventDefault();
});

if (onPage("worklist")) {
  let pause;
  one("#filters").addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(filter, TYPING_MS);
  });
  one("#filters").addEventListener("submit", async (event) => {
    event.preventDefault();
    clearTimeout(pause);
    await filter();
    one(".row")?.focus();
  });
  all(".row").find((row) => row.href === document.referrer)?.focus();
}
if (one("main [data-live]")) setTimeout(keepUpdating, EVERY_MS);
