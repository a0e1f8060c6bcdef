import { execFileSync, spawn, spawnSync } from "node:child_process";
import { chownSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test as withLake } from "./fixture.js";

const NOBODY = 65534;

async function freePort() {
  const server = createServer();
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const { port } = server.address();
  await new Promise((closed) => server.close(closed));
  return `${port}`;
}

const test = withLake.extend({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads the names of the needed fixtures from the pattern.
  postgres: async ({}, use) => {
    const [cwd, port] = [mkdtempSync(join(tmpdir(), "postgres-")), await freePort()];
    // PostgreSQL refuses to run as root.
    const options = { cwd, stdio: "ignore", ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }) };
    chownSync(cwd, options.uid ?? -1, options.gid ?? -1);
    execFileSync(
      "initdb",
      [cwd, "--username=postgres", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8"],
      options,
    );
    const server = spawn(
      "postgres",
      ["-D", cwd, "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c", "wal_level=logical"],
      options,
    );
    const address = ["-h", "127.0.0.1", "-p", port, "-U", "postgres"];
    await expect.poll(() => spawnSync("pg_isready", address).status).toBe(0);
    await use({ port, sql: (sql) => execFileSync("psql", [...address, "-c", sql]) });
    server.kill("SIGQUIT");
    await new Promise((ended) => server.once("exit", ended));
    rmSync(cwd, { recursive: true });
  },
});

function choose(page, name, buffer) {
  return page.locator("input[type=file]").setInputFiles({ name, mimeType: "text/csv", buffer });
}

test("a dropped file is shown as it will be read, corrected, and loaded", async ({ studio, page, lake }) => {
  await studio.open("loading");
  await studio.look("loading");
  const dataTransfer = await page.evaluateHandle(() => {
    const transfer = new DataTransfer();
    const text = "Sales of 2026\nzip;day;amount;city\n12345;01/02/2026;1,50;K\xf6ln\n54321;03/04/2026;2,25;Ulm\n";
    transfer.items.add(new File([Uint8Array.from(text, (sign) => sign.charCodeAt(0))], "Q1 sales.csv"));
    return transfer;
  });
  await page.locator(".drop").dispatchEvent("drop", { dataTransfer });
  await expect(page.getByRole("alert")).toContainText("date_format");
  await studio.fill({ Dates: "DMY" });
  await expect(page.getByRole("note")).toContainText(/title|above/);
  await studio.fill({ zip: "STRING", amount: "DECIMAL(18,2)" });
  await expect(studio.cells("Preview")).toContainText(["12345", "2026-02-01", "1.50", "Köln"]);
  await studio.look("file");
  await studio.act("Load as a new table", { "Primary key": "zip" });
  await expect(page).toHaveURL(/catalog\/default\/default\/q1_sales/);
  expect(await lake.sql("FROM q1_sales ORDER BY 1")).toEqual([
    ["12345", "2026-02-01", "1.50", "Köln"],
    ["54321", "2026-04-03", "2.25", "Ulm"],
  ]);

  await studio.visit("loading");
  await choose(page, "more.csv", Buffer.from("zip,city\n00001,Bonn\n12345,Twice\n"));
  await studio.submit("Add to a table");
  await expect(studio.dialog.getByRole("alert")).toContainText("12345");
  await studio.visit("loading");
  await expect(studio.row("Uploads", ".csv")).toHaveText([/more\.csv/]);
  await choose(page, "other.csv", Buffer.from("Code,Date,Sum,Town\n7,2026-01-01,1,Rom\n"));
  await studio.submit("Add to a table");
  await expect(studio.dialog.getByRole("alert")).toContainText("No column of the file");
  await studio.visit("loading");
  await choose(page, "_more.csv", Buffer.from("zip,city\n00001,Bonn\n"));
  await studio.act("Add to a table");
  expect(await lake.sql("SELECT zip FROM q1_sales ORDER BY 1")).toEqual([["00001"], ["12345"], ["54321"]]);
});

test("a connection is tried, its tables are browsed and picked, and their sync is watched", async ({
  studio,
  page,
  lake,
  postgres,
}) => {
  postgres.sql(
    "CREATE TABLE people (id int PRIMARY KEY, name text); CREATE TABLE other (id int PRIMARY KEY); INSERT INTO people VALUES (1, 'Ann')",
  );
  await studio.open("loading/connections");
  await studio.click("New connection");
  await studio.fill(
    {
      Name: "shop",
      Host: "127.0.0.1",
      Port: postgres.port,
      Database: "postgres",
      User: "postgres",
      Password: "it's hunter2",
    },
    studio.dialog,
  );
  await expect(studio.dialog.getByRole("figure")).toContainText(/password = <secret>$/);
  await studio.look("connection");
  await studio.click("Create");
  await studio.submit("Try");
  await expect(studio.cells("What it reaches")).toContainText(["public"]);
  await page.keyboard.press("Escape");
  expect(await lake.sql("SHOW CATALOGS")).toEqual([["default"], ["system"]]);
  await studio.act("Pick tables");
  await studio.fill({ people: true });
  await studio.look("new-sync");
  await studio.act("Set up the sync");
  await expect(studio.figure("Rows copied")).toHaveText("1");
  postgres.sql("INSERT INTO people VALUES (2, 'Bob')");
  await expect(studio.figure("Rows copied")).toHaveText("2");
  await expect(studio.figure("Lag")).toHaveText(/\d m?s/);
  await studio.look("sync");
  expect(await lake.sql("SHOW TABLES IN shop_copy")).toEqual([["people"]]);
  await studio.click("Suspend");
  await expect(page.getByText("paused", { exact: true })).toBeVisible();
  await studio.click("Show the SQL");
  await expect(studio.dialog).toContainText("CREATE CONNECTION");
  await expect(studio.dialog).not.toContainText("hunter2");
  await studio.look("sql-log");
  await studio.visit("catalog?search=other");
  await studio.follow("shop.public.other");
  await expect(studio.row("Columns", "id")).toContainText("INT");
  await expect(page.getByRole("navigation", { name: "Assets" })).toContainText("other");
});

test("a pipe shows what is waiting, and what it has loaded", async ({ studio, page, lake }) => {
  await lake.sql("CREATE TABLE t (id INT); CREATE VOLUME inbox");
  await studio.open("loading/pipes");
  await studio.act("New pipe", { Name: "landing" });
  await studio.click("Pause");
  await expect(page.getByText("paused", { exact: true })).toBeVisible();
  await lake.sql("COPY INTO VOLUME inbox FILE 'a.csv' FROM (FROM range(5))");
  await expect(studio.figure("Waiting")).toHaveText("1 file");
  await studio.click("Resume");
  await expect(studio.figure("Waiting")).toHaveText("0 files");
  await expect(studio.row("Loads", "a.csv")).toContainText("loaded5");
  await studio.look("pipe");
});
