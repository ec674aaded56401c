// @ts-check
// What the pages cannot do in HTML and CSS. It runs before the first paint, to set the theme.
"use strict";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

/** @returns {void} */
function switchTheme() {
  const systemDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const dark = root.dataset.theme ? root.dataset.theme !== "dark" : !systemDark;
  // Choosing the system's own theme goes back to following it.
  root.dataset.theme = dark === systemDark ? "" : dark ? "dark" : "light";
  localStorage.setItem("theme", root.dataset.theme);
}

/**
 * @param {HTMLElement} button
 * @returns {Promise<void>}
 */
async function copy(button) {
  try {
    await navigator.clipboard.writeText(button.dataset.copy ?? "");
    button.textContent = "Copied";
  } catch {
    button.textContent = "Not allowed";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

/**
 * Shows the parts of forms that apply to what is chosen in them.
 * @returns {void}
 */
function showWhatApplies() {
  for (const part of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-only]"))) {
    const value = new FormData(part.closest("form") ?? undefined).get(part.dataset.only ?? "") ?? "";
    part.hidden = !part.dataset.values?.split(",").includes(String(value)) && !part.querySelector("[role=alert]");
  }
}

/**
 * @param {boolean} offline
 * @returns {void}
 */
function showOffline(offline) {
  document.getElementById("offline")?.toggleAttribute("hidden", !offline);
}

document.addEventListener("DOMContentLoaded", showWhatApplies);
document.addEventListener("htmx:after:swap", () => showOffline(false));
document.addEventListener("htmx:response:error", () => showOffline(true));
document.addEventListener("htmx:error", (event) => {
  // A search is aborted by the next keystroke.
  if (/** @type {CustomEvent} */ (event).detail.error?.name !== "AbortError") showOffline(true);
});

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (button?.hasAttribute("data-copy")) void copy(button);
  if (button?.hasAttribute("data-theme-switch")) switchTheme();
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.hasAttribute("data-select-all")) {
    for (const box of target.closest("table")?.querySelectorAll("input") ?? []) box.checked = target.checked;
  }
  showWhatApplies();
});

// A question takes the focus, on its harmless button. Toggles do not bubble.
document.addEventListener("toggle", ({ target }) => {
  if (target instanceof HTMLElement && target.matches(".dialog:popover-open")) target.querySelector("button")?.focus();
}, true);

document.addEventListener("keydown", (event) => {
  const search = /** @type {HTMLElement | null} */ (document.querySelector("input[type=search]"));
  if (event.key === "/" && search && !document.activeElement?.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
