import { expect, SHOP, test } from "./fixture.js";

test("a branch is written in a worksheet, reviewed, and merged past a conflict", async ({ studio, page, lake }) => {
  await lake.sql(SHOP);
  await studio.open("branches");
  await studio.look("no-branches");
  await studio.act("New branch", { Name: "it's <b>new</b>" });
  await studio.click("Work on it");
  await studio.run("UPDATE orders SET amount = 1 WHERE id < 3; ALTER TABLE orders ADD COLUMN note STRING");
  await expect(page.getByText("Saved", { exact: true })).toBeVisible();

  // The next session of the worksheet is on the branch too.
  await page.reload();
  await studio.run("DELETE FROM orders WHERE id = 3");
  await studio.look("worksheet-on-a-branch");
  await lake.sql("UPDATE orders SET amount = 9 WHERE id = 2");
  expect(await lake.sql("SELECT count(*) FROM orders")).toEqual([[3]]);

  await studio.follow("branch it's <b>new</b>");
  await expect(studio.row("Changes", "orders")).toContainText("both sides have changed 1 row (id = 2)");
  await studio.look("branch");
  await studio.click("Rows");
  await expect(studio.cells("Changed rows").filter({ hasText: /^(UPDATE_|DELETE)/ })).toHaveCount(5);
  await page.keyboard.press("Escape");
  await studio.submit("Merge");
  await expect(studio.dialog.getByRole("alert")).toContainText("id = 2");
  await studio.click("Cancel");
  await studio.act("Merge", { "Where there is a conflict": "KEEP MAIN" });
  expect(await lake.sql("SELECT id, amount::INT, note FROM orders ORDER BY id")).toEqual([
    [1, 1, null],
    [2, 9, null],
  ]);
  await expect(page.getByText("Nothing has changed on this branch")).toBeVisible();
  await studio.act("Drop");
  await expect(page.getByText("There are no branches")).toBeVisible();
});

test("changes that the page has not shown are not merged", async ({ studio, page, lake }) => {
  await lake.sql(`${SHOP}; CREATE BRANCH b; USE BRANCH b; DELETE FROM orders WHERE id = 1`);
  await studio.open("branches/b");
  await expect(studio.row("Changes", "orders")).toBeVisible();
  await lake.sql("USE BRANCH b; DROP TABLE salaries");
  await studio.submit("Merge");
  await expect(studio.row("Changes", "salaries")).toContainText("dropped");
  await expect(page.getByText("Nothing was merged")).toBeVisible();
  expect(await lake.sql("SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM salaries)")).toEqual([[3, 1]]);
});

test("a worksheet whose branch is gone runs nothing until it is sent to main", async ({ studio, page, lake }) => {
  await lake.sql(`${SHOP}; CREATE BRANCH b`);
  await studio.open("branches/b");
  await studio.click("Work on it");
  await lake.sql("DROP BRANCH b");
  await studio.run("DELETE FROM orders");
  await expect(studio.result).toContainText("branch b does not exist");
  await studio.click("Back to main");
  await studio.run("CREATE BRANCH c; USE BRANCH c; DELETE FROM orders");
  await expect(page.getByRole("link", { name: "branch c" })).toBeVisible();
  await studio.click("Back to main");
  await expect(page.getByRole("link", { name: "branch c" })).toHaveCount(0);
  await studio.run("SELECT count(*) FROM orders");
  await expect(studio.cells()).toHaveText(["3"]);
});

test("a user sees only the changes of what they may see, and cannot merge", async ({ studio, page, lake }) => {
  await lake.sql(`${SHOP}; CREATE BRANCH b; USE BRANCH b; DELETE FROM orders; DELETE FROM salaries`);
  await studio.logIn("branches/b");
  await expect(studio.row("Changes", "orders")).toBeVisible();
  await expect(page.getByText("salaries")).toHaveCount(0);
  await studio.submit("Merge");
  await expect(studio.dialog.getByRole("alert")).toContainText("privilege");
});
