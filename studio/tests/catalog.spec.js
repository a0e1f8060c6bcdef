import { expect, SHOP, test } from "./fixture.js";

test("a table shows its columns, rows, storage, lineage and versions, and can be restored", async ({
  studio,
  page,
  lake,
}) => {
  await lake.sql(`${SHOP}; CREATE VIEW doubled AS SELECT id, amount * 2 AS twice FROM orders;
    CREATE TABLE report AS SELECT sum(twice) AS total FROM doubled;
    UPDATE orders SET amount = 1 WHERE id = 1; DELETE FROM orders WHERE id = 2; ALTER TABLE orders ADD COLUMN note STRING`);
  await studio.open("catalog");
  await studio.look("catalog");
  await studio.fill({ "Search the catalog": "buyer" });
  await studio.row("Matches", "amount").getByRole("link").click();
  await expect(studio.row("Columns", "amount")).toContainText("DECIMAL(10,2)");
  await studio.look("table");
  await studio.follow("Sample");
  await expect(studio.cells("Sample")).toHaveCount(8);
  await studio.follow("Partitions");
  await expect(studio.row("Partitions", "2026-02").getByRole("cell").nth(1)).toHaveText("1");
  await studio.follow("Files");
  await expect(studio.row("Files", "2026-02")).toBeVisible();
  await studio.follow("Storage");
  await expect(studio.figure("Current data")).toContainText("B");
  await studio.follow("Definition");
  await expect(page.getByRole("figure")).toContainText("CREATE TABLE orders");
  await studio.follow("Lineage");
  await expect(page.locator(".node strong")).toHaveText(["orders", "doubled", "report"]);
  await studio.fill({ Follow: "amount" });
  await expect(page.locator(".node strong")).toHaveText(["amount", "twice", "total"]);
  await studio.look("lineage");
  await studio.follow("History");
  await studio.click("Compare", studio.row("Versions", "INSERT"));
  await expect(page.locator(".figures dd")).toHaveText(["0", "1", "1"]);
  await expect(page.getByRole("note").last()).toContainText("note STRING");
  await studio.look("versions");
  await studio.click("Restore", studio.row("Versions", "INSERT"));
  await studio.look("restore");
  await page.keyboard.press("Escape");
  expect(await lake.sql("SELECT count(*) FROM orders")).toEqual([[2]]);
  await studio.act("Restore", {}, studio.row("Versions", "INSERT"));
  expect(await lake.sql("SELECT count(*), sum(amount) FROM orders")).toEqual([[3, "19.50"]]);
});

test("odd names are text, and have addresses that work", async ({ studio, page, lake }) => {
  for (const name of ["<img src=x> it's `a`; --", "..", "a.b/c%2F?#"]) {
    await lake.sql(`CREATE TABLE "${name}" AS SELECT 7 AS "# ${name}"`);
    await studio.open("catalog/default/default");
    await studio.follow(name);
    await page.reload();
    await expect(page.getByRole("heading", { level: 1 })).toHaveText(name);
    await expect(studio.row("Columns", `# ${name}`)).toBeVisible();
    for (const tab of ["Files", "History", "Lineage", "Access", "Sample"]) {
      await studio.follow(tab);
      await expect(page.locator(".loading")).toHaveCount(0);
      await expect(page.getByRole("alert")).toHaveCount(0);
    }
    await expect(studio.cells("Sample")).toHaveText(["7"]);
    await studio.act("Drop");
    expect(await lake.sql("SHOW TABLES")).toEqual([]);
  }
});

test("volumes, models and shares", async ({ studio, page, lake }) => {
  await lake.sql(SHOP);
  await studio.open("catalog/default/default");
  await studio.act("New volume", { Name: "exports" });
  await studio.act("New model", { Name: "churn" });
  await expect(studio.row("Contents", "churn")).toBeVisible();
  await studio.follow("exports");
  const file = { name: "weights #1.bin", mimeType: "text/html", buffer: Buffer.from("abc") };
  await page.locator("input[type=file]").setInputFiles(file);
  await expect(studio.row("Files", file.name)).toContainText("3 B");
  await page.locator("input[type=file]").setInputFiles({ ...file, buffer: Buffer.from("other") });
  await expect(page.getByRole("alert")).toContainText(file.name);
  await studio.follow("churn");
  await studio.act("Add a version");
  await studio.act("Set alias", { Alias: "champion" });
  await expect(studio.row("Versions", "champion")).toContainText("3 B");
  await studio.look("model");
  await studio.follow("exports");
  await studio.click(`Delete ${file.name}`);
  await studio.click("Delete", studio.dialog);
  await expect(page.getByText("This volume has no files")).toBeVisible();
  await studio.visit("catalog");
  await studio.act("New share", { Name: "results" });
  await studio.follow("results");
  await studio.act("Add a table", { "Table or view": "orders" });
  await expect(studio.row("Shared tables", "orders")).toBeVisible();
});

test("a comparison tells of columns that were made anew, and a replaced table can be brought back", async ({
  studio,
  page,
  lake,
}) => {
  await lake.sql(
    "CREATE TABLE t AS SELECT 1 AS k, 'a' AS v; ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD COLUMN v STRING",
  );
  await studio.open("catalog/default/default/t?tab=history");
  await studio.click("Compare", studio.row("Versions", "CREATE TABLE"));
  await expect(page.getByRole("note")).toContainText("DROP COLUMN");
  await lake.sql("CREATE OR REPLACE TABLE t AS SELECT 7 AS j");
  await page.reload();
  await studio.act("Bring it back");
  expect(await lake.sql("FROM t")).toEqual([[1, null]]);
});
