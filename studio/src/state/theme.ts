import { Store } from "./store";

const STORAGE_KEY = "lakebed.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export const isDark = new Store(false);

function apply(): void {
  const theme = localStorage.getItem(STORAGE_KEY) ?? (system.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  isDark.set(theme === "dark");
}

/** A choice that agrees with the system is not kept, so the console then follows the system again. */
export function toggleTheme(): void {
  if (isDark.get() === system.matches) {
    localStorage.setItem(STORAGE_KEY, isDark.get() ? "light" : "dark");
  } else {
    localStorage.removeItem(STORAGE_KEY);
  }
  apply();
}

system.addEventListener("change", apply);
apply();
