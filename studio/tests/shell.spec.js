import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, Lake, SHOP, test } from "./fixture.js";

test("lakebed studio opens a browser that is logged in, and keeps the token out of its arguments", async ({
  page,
  folder,
}) => {
  const [browser, opened] = [join(folder, "browser"), join(folder, "opened")];
  writeFileSync(browser, `#!/bin/sh\nprintf %s "$1" > ${opened}.part && mv ${opened}.part ${opened}\n`, {
    mode: 0o700,
  });
  const lake = await Lake.start(folder, [], { BROWSER: browser, TMPDIR: folder });
  try {
    await expect.poll(() => existsSync(opened)).toBe(true);
    const address = readFileSync(opened, "utf8");
    expect([address.includes(lake.token), statSync(fileURLToPath(address)).mode & 0o77]).toEqual([false, 0]);
    await page.goto(address, { waitUntil: "commit" });
    await expect(page.getByRole("heading", { name: "Welcome" })).toBeVisible();
    expect(page.url()).toBe(`${lake.url}/studio/worksheets`);
  } finally {
    await lake.stop();
  }
});

test("the keyboard leads everywhere, and a page says when the server is gone", async ({ studio, page, lake }) => {
  await lake.sql(SHOP);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize({ width: 1100, height: 700 });
  await studio.open("no/such/page");
  await expect(page.getByText("There is no such page")).toBeVisible();
  await page.keyboard.press("Control+k");
  await page.keyboard.type("ord");
  await expect(page.getByRole("option").first()).toContainText("orders");
  await studio.look("palette-dark");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Query" }).focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await expect(studio.dialog).toContainText("DROP TABLE `default`.`default`.`orders`");
  // What destroys something is not the first choice.
  await page.keyboard.press("Enter");
  await expect(page.getByRole("button", { name: "Drop" })).toBeFocused();
  await studio.look("table-dark");
  expect(await lake.sql("SELECT count(*) FROM orders")).toEqual([[3]]);
  await lake.stop();
  await studio.follow("Sample");
  await expect(page.getByRole("alert")).toContainText("The server has not answered");
});

test("the policy stops markup and other hosts, and another site cannot act for the user", async ({ page, lake }) => {
  let requestsElsewhere = 0;
  const elsewhere = createServer((request, response) => {
    requestsElsewhere += Number(request.url === "/leak");
    response.setHeader("Content-Type", "text/html").end("<title>Another site</title>");
  });
  await new Promise((listening) => elsewhere.listen(0, "127.0.0.1", listening));
  const otherSite = `http://127.0.0.1:${elsewhere.address().port}`;
  await page.goto(`${lake.url}/studio/#token=${lake.token}`);
  await expect(page.getByRole("heading", { name: "Welcome" })).toBeVisible();
  await expect(page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>x</b>"))).rejects.toThrow(
    "TrustedHTML",
  );
  await expect(page.evaluate((url) => fetch(`${url}/leak`, { mode: "no-cors" }), otherSite)).rejects.toThrow();
  expect(requestsElsewhere).toBe(0);
  await page.goto(otherSite);
  const forged = page.waitForResponse(/api/).then((response) => response.status());
  await page.evaluate((url) => {
    fetch(`${url}/api/v1/sql`, {
      method: "POST",
      mode: "no-cors",
      credentials: "include",
      body: "CREATE TABLE forged (k INT)",
    });
  }, lake.url);
  expect(await forged).toBe(401);
  const headers = { Authorization: `Bearer ${lake.token}`, "Sec-Fetch-Site": "same-site" };
  expect(
    (await fetch(`${lake.url}/api/v1/sql`, { method: "POST", headers, body: "CREATE TABLE forged (k INT)" })).status,
  ).toBe(403);
  expect(await lake.sql("SHOW TABLES")).toEqual([]);
  elsewhere.close();
});
