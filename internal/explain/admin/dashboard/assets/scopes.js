// The choice of one server, or of one of the proxies that share the history. Each shows only where there are several.

import { byId, h, render } from "./dom.js";
import { SCOPES, currentView, go } from "./view.js";

const ALL = { upstream: "All servers", instance: "All proxies" };

for (const field of SCOPES) {
  const select = byId(`scope-${field}`, HTMLSelectElement);
  select.addEventListener("change", () => go({ [field]: select.value }));
}

/** @param {Record<typeof SCOPES[number], string[]>} names */
export function drawScopes(names) {
  for (const field of SCOPES) {
    const select = byId(`scope-${field}`, HTMLSelectElement);
    const wanted = currentView()[field];
    const chosen = names[field].find((other) => other.toLowerCase() === wanted.toLowerCase()) ?? wanted;
    const choices = [...new Set([...names[field], chosen])].filter(Boolean).sort();
    select.hidden = choices.length < 2 && !chosen;
    render(select, ["", ...choices].map((value) => h("option", { value, "data-id": value }, value || ALL[field])));
    // Setting it needlessly would undo a move in its open menu.
    if (select.dataset.chosen !== chosen || document.activeElement !== select) select.value = chosen;
    select.dataset.chosen = chosen;
    select.classList.toggle("set", Boolean(chosen));
  }
}
