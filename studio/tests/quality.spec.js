import { createServer } from "node:http";
import { ENDLESS, expect, SHOP, test } from "./fixture.js";

test("a rule shows its results and its failed rows, an alert fires, and one page has all that fails", async ({
  studio,
  page,
  lake,
}) => {
  const receiver = createServer((_, response) => response.end());
  await new Promise((listening) => receiver.listen(0, "127.0.0.1", listening));
  await lake.sql(SHOP);
  await studio.open("quality");
  await expect(page.getByText("Nothing is failing or late")).toBeVisible();
  await studio.follow("Rules");
  await studio.act("New rule", { Name: "paid", Table: "orders", Columns: "amount", Severity: "WARN" });
  await studio.click("Check the table");
  await expect(studio.row("Results", "1 of 3")).toBeVisible();
  await lake.sql("UPDATE orders SET amount = NULL");
  await studio.click("Check the table");
  await expect(studio.row("Results", "3 of 3")).toBeVisible();
  await studio.look("rule");
  await studio.click("Failed rows", studio.row("Results", "1 of 3"));
  await expect(studio.cells("Failed rows")).toHaveText(["2", "2026-02-07", "NULL"]);
  await studio.visit("quality/alerts");
  await studio.act("Set up a receiver", { Name: "team", URL: `http://127.0.0.1:${receiver.address().port}/` });
  await studio.act("New alert", { Name: "unpaid" });
  await expect(studio.row("Events", "delivered")).toBeVisible();
  await studio.look("alerts");

  await lake.sql(`CREATE TASK broken AS SELECT error('no luck'); CREATE DYNAMIC TABLE ratios AS SELECT 1 / salary AS r FROM salaries;
    UPDATE salaries SET salary = 0; CREATE VOLUME inbox; CREATE PIPE landing AS COPY INTO orders FROM VOLUME inbox;
    COPY INTO VOLUME inbox FILE 'bad.csv' FROM (SELECT 'x' AS id)`);
  await lake.post("EXECUTE TASK broken");
  await lake.post("REFRESH DYNAMIC TABLE ratios");
  await studio.follow("Failing or late");
  await expect(page.locator("tbody tr")).toHaveText([
    /broken.*no luck/,
    /paid.*3 of 3/,
    /unpaid.*firing/,
    /landing.*could not load/,
    /ratios.*division by zero/,
  ]);
  await studio.look("health");
  await lake.sql("UPDATE salaries SET salary = 1; REFRESH DYNAMIC TABLE ratios");
  await expect(studio.row("Failing or late", "ratios")).toHaveCount(0);
  receiver.close();
});

test("each kind of rule can be created", async ({ studio, lake }) => {
  await lake.sql(`${SHOP}; CREATE TABLE other LIKE orders`);
  const tests = [
    ["unique", { Columns: "day, amount", "Rows that may fail": "1%" }],
    ["a condition", { Condition: "amount > 10 -- in euros" }],
    ["a reference", { Columns: "id", "Refers to": "salaries", "Its columns": "salary" }],
    ["freshness", { "Column with the time": "day", "Newest row within": "1 day" }],
    ["number of rows", { "At least": "5", "At most": "9" }],
    ["a query", { "The query of the failing rows": "FROM orders WHERE id > 1;" }],
  ];
  for (const [index, [kind, fields]] of tests.entries()) {
    await studio.open("quality/rules");
    await studio.act("New rule", {
      Name: `r${index}`,
      Table: "orders",
      Test: kind,
      ...fields,
      Severity: "WARN",
    });
  }
  expect((await lake.sql("CHECK TABLE orders")).map((row) => row[3])).toEqual([0, 1, 3, 3, 2, 2]);
  await studio.visit("quality/rules/default/default/r5");
  await studio.click("Failed rows");
  await expect(studio.cells("Failed rows")).toHaveCount(6);
  await lake.sql("ALTER TABLE orders SWAP WITH other");
  await studio.visit("quality/rules/default/default/r5");
  await studio.click("Failed rows");
  await expect(studio.dialog).toContainText("another table has got the name");
});

test("a task is listed until it succeeds, also while it is skipped or runs again", async ({ studio, page, lake }) => {
  await lake.sql(`CREATE TABLE gate AS SELECT 1 AS k; CREATE TASK skipped WHEN (SELECT max(k) FROM gate) > 0 AS SELECT error('x');
    CREATE TASK slow TIMEOUT = '1 second' AS ${ENDLESS}`);
  await lake.post("EXECUTE TASK skipped");
  await lake.post("EXECUTE TASK slow");
  await lake.sql("UPDATE gate SET k = 0; EXECUTE TASK skipped; ALTER TASK slow SET TIMEOUT = '1 hour'");
  lake.post("EXECUTE TASK slow").catch(() => undefined);
  await expect
    .poll(() => lake.sql("SELECT last_state FROM (SHOW TASKS) ORDER BY name"))
    .toEqual([["SKIPPED"], ["RUNNING"]]);
  await studio.open("quality");
  await expect(page.locator("tbody tr")).toHaveText([/skipped.*failed/, /slow.*failed/]);
  await lake.sql("DROP TASK skipped; CREATE TASK skipped WHEN false AS SELECT 1; EXECUTE TASK skipped");
  await expect(page.locator("tbody tr")).toHaveText([/slow/]);
});
