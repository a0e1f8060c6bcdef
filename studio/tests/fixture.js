// Each test gets a new lake, `lakebed studio` on it, and a page that fails the test if it breaks the content policy,
// throws, or asks another host for anything.

import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import AxeBuilder from "@axe-core/playwright";
import { test as base, expect } from "@playwright/test";

export { expect };

/** It runs for hours. */
export const ENDLESS = "SELECT sum(a.id * b.id % 7) FROM range(3000000) a, range(3000000) b";

export const SHOP = `
  CREATE TABLE orders (id BIGINT PRIMARY KEY, day DATE, amount DECIMAL(10, 2) COMMENT 'What the buyer has paid') PARTITIONED BY (months(day));
  INSERT INTO orders VALUES (1, '2026-01-05', 12.50), (2, '2026-02-07', NULL), (3, '2026-02-09', 7.00);
  CREATE TABLE salaries AS SELECT 'ann' AS name, 5000 AS salary;
  CREATE USER ann PASSWORD 'sécret';
  GRANT SELECT ON TABLE orders TO USER ann`;

export class Lake {
  static async start(folder, options = ["--no-browser", "--allow-scripts"], environment = {}) {
    const lake = new Lake();
    const env = { ...process.env, XDG_CONFIG_HOME: folder, ...environment };
    lake.process = spawn(process.env.LAKEBED, ["studio", join(folder, "lake"), "--port", "0", ...options], { env });
    let said = "";
    lake.process.stderr.on("data", (text) => {
      said += text;
    });
    await expect.poll(() => said).toMatch(/Studio is at \S+\n/);
    [, lake.url, lake.token] = /Studio is at (\S+)\/studio\/#token=(\S+)/.exec(said);
    return lake;
  }

  post(sql, format = "json") {
    return fetch(`${this.url}/api/v1/sql?format=${format}`, {
      method: "POST",
      body: sql,
      headers: { Authorization: `Bearer ${this.token}` },
    });
  }

  /** The rows of the last statement, which runs with all rights. */
  async sql(sql) {
    const answer = await (await this.post(sql)).json();
    expect(answer.error).toBeUndefined();
    return answer.rows;
  }

  async stop() {
    if (this.process.kill("SIGKILL")) {
      await new Promise((ended) => this.process.once("exit", ended));
    }
  }
}

class Studio {
  constructor(page, lake) {
    Object.assign(this, {
      page,
      lake,
      dialog: page.getByRole("dialog"),
      result: page.getByRole("region", { name: "Result" }),
    });
  }

  async open(path = "") {
    await this.page.goto("about:blank");
    await this.page.goto(`${this.lake.url}/studio/${path}#token=${this.lake.token}`);
    await expect(this.page.getByRole("navigation", { name: "Modules" })).toBeVisible();
  }

  async logIn(path = "", user = "ann", password = "sécret") {
    await this.page.goto(`${this.lake.url}/studio/${path}`);
    await this.fill({ User: user, Password: password });
    await this.click("Log in");
    await expect(this.page.getByRole("navigation", { name: "Modules" })).toBeVisible();
  }

  visit(path) {
    return this.page.goto(`${this.lake.url}/studio/${path}`);
  }

  click(name, within = this.page) {
    return within.getByRole("button", { name, exact: true }).click();
  }

  follow(name) {
    return this.page.getByRole("main").getByRole("link", { name, exact: true }).last().click();
  }

  /** Sets fields by their labels. */
  async fill(values, within = this.page) {
    for (const [label, value] of Object.entries(values)) {
      const field = within.getByLabel(label, { exact: true });
      if (value === true) {
        await field.check();
      } else {
        await ((await field.evaluate((own) => own.tagName)) === "SELECT"
          ? field.selectOption(value)
          : field.fill(value));
      }
    }
  }

  /** Opens a dialog by its button, fills it in, and submits it. */
  async submit(button, values = {}, within = this.page) {
    await this.click(button, within);
    await this.fill(values, this.dialog);
    await this.dialog.locator("button.primary").click();
  }

  /** The same, and it must succeed. */
  async act(button, values, within) {
    await this.submit(button, values, within);
    await expect(this.dialog).toHaveCount(0);
  }

  row(table, text) {
    return this.page.getByRole("table", { name: table, exact: true }).getByRole("row").filter({ hasText: text });
  }

  figure(label) {
    return this.page
      .locator(".figures > div")
      .filter({ has: this.page.getByText(label, { exact: true }) })
      .locator("dd");
  }

  cells(grid = "Rows") {
    return this.page.getByRole("grid", { name: grid }).getByRole("gridcell");
  }

  async write(text, editor = "SQL") {
    await this.page.getByRole("textbox", { name: editor, exact: true }).focus();
    await this.page.keyboard.press("Control+a");
    await this.page.keyboard.insertText(text);
  }

  async run(sql) {
    await this.write(sql);
    await this.page.keyboard.press("Control+Shift+Enter");
    await expect(this.result).toHaveAttribute("aria-busy", "false", { timeout: 90_000 });
  }

  /** Holds the page to the rules of accessibility, and keeps a picture of it. */
  async look(name) {
    await expect(this.page.locator(".loading")).toHaveCount(0);
    await this.page.screenshot({ path: `test-results/pictures/${name}.png` });
    const { violations } = await new AxeBuilder({ page: this.page })
      .setLegacyMode()
      .exclude(".cm-tooltip-autocomplete")
      .withTags(["wcag2a", "wcag2aa"])
      .analyze();
    expect(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)).toEqual([]);
  }
}

export const test = base.extend({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads the names of the needed fixtures from the pattern.
  folder: async ({}, use) => {
    const folder = mkdtempSync(join(tmpdir(), "studio-"));
    await use(folder);
    rmSync(folder, { recursive: true, maxRetries: 5 });
  },
  lake: async ({ folder }, use) => {
    const lake = await Lake.start(folder);
    await use(lake);
    await lake.stop();
  },
  studio: async ({ page, lake }, use) => {
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    // Chromium's own editing tries to set a style when text replaces a selection. No script of the page is involved.
    const isOfEditing = (message) =>
      message.text().startsWith("Applying inline style") && !message.location().url.includes("studio.js");
    page.on(
      "console",
      (message) =>
        /Content Security Policy|Trusted/i.test(message.text()) && !isOfEditing(message) && faults.push(message.text()),
    );
    page.on("request", (request) => request.url().includes(lake.url) || faults.push(request.url()));
    await use(new Studio(page, lake));
    expect(faults).toEqual([]);
  },
});
