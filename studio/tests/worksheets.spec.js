import { readFileSync } from "node:fs";
import { ENDLESS, expect, SHOP, test } from "./fixture.js";

async function newSheet(studio) {
  await studio.open();
  await studio.click("New worksheet");
}

async function downloaded(studio, button) {
  const download = studio.page.waitForEvent("download", { timeout: 90_000 });
  await studio.click(button);
  return readFileSync(await (await download).path(), "utf8");
}

test("an empty lake leads to sample data, a first query, its chart, its columns and its plan", async ({
  studio,
  page,
  lake,
}) => {
  await studio.open();
  await studio.look("welcome");
  await page.getByRole("button", { name: "Add sample data" }).click();
  await expect(studio.cells()).toHaveCount(21, { timeout: 90_000 });
  const expected = await lake.sql(`SELECT country, count(*), sum(amount) FROM sample.orders o, sample.customers c
    WHERE c.id = customer_id AND status <> 'returned' GROUP BY 1 ORDER BY 3 DESC`);
  await expect(studio.cells()).toHaveText(expected.flat().map(String));
  await studio.look("first-query");
  await studio.click("Chart");
  await page.locator(".u-over").hover({ position: { x: 20, y: 50 } });
  await expect(page.locator(".u-value")).toHaveText([expected[0][0], expected[0][2]]);
  await studio.click("Contents of orders");
  await page.mouse.move(500, 550);
  await studio.look("chart");
  await studio.click("Explain");
  await expect(page.getByRole("button", { name: /Scan.* rows · .*sample\.orders/ })).toBeVisible();
  await studio.look("plan");
  await studio.run("FROM sample.orders");
  await studio.click("Columns");
  const [[least, greatest, distinct]] = await lake.sql(
    "SELECT min(amount), max(amount), count(DISTINCT amount) FROM sample.orders",
  );
  await expect(page.getByRole("article", { name: "amount" }).locator("dd")).toHaveText([
    `${distinct}`,
    "0",
    least,
    greatest,
  ]);
  await studio.click("Dark theme");
  await studio.look("columns-dark");
});

test("values keep their digits and stay text, on the page, in the clipboard and in a file", async ({
  studio,
  page,
  lake,
}) => {
  await newSheet(studio);
  const sql = `SELECT 9007199254740993 AS "<b>", 0.10 AS d, -0e0 AS z, map(2, 9007199254740993, 1, 1) AS m, '<img src=x>"],[' AS h, '=1+1' AS f, '' AS e, NULL AS n`;
  await studio.run(sql);
  await expect(studio.cells()).toHaveText([
    "9007199254740993",
    "0.10",
    "-0.0",
    '{"2":"9007199254740993","1":1}',
    '<img src=x>"],[',
    "=1+1",
    "",
    "NULL",
  ]);
  await studio.cells().nth(5).click();
  await page.keyboard.press("Shift+ArrowRight");
  await page.keyboard.press("Control+c");
  await expect.poll(() => page.evaluate(() => navigator.clipboard.readText())).toBe(`'=1+1\t""`);
  const texts = [
    "=A1",
    " \t=1",
    "'=1",
    "+1+1",
    "-5",
    "-A1",
    "@ann",
    "@SUM(A1)",
    "+49 30 123",
    "-2*3",
    "＝1",
    "a,b",
    'a"b',
    "a\nb",
    "\\N",
    "=",
    "-",
    "-x",
    " ",
    "a ",
  ];
  const many = `SELECT 9007199254740993 AS "=a1", -1.50 AS d, unnest([${texts.map((text) => `'${text.replace("'", "''")}'`)}, NULL, '']) AS t`;
  await studio.run(many);
  expect(await downloaded(studio, "CSV")).toBe(await (await lake.post(many, "csv")).text());
  expect(await downloaded(studio, "JSON")).toBe(await (await lake.post(many)).text());
});

test("sorting and the extremes of a column agree with the server", async ({ studio, page, lake }) => {
  await newSheet(studio);
  const lists = [
    "[9007199254740993, 9007199254740992, -9007199254740993, -9007199254740992, NULL, 10, 9]",
    "[0.1000000000000000000002, 0.1000000000000000000001, -0.5, -10, 2, NULL]",
    "['nan'::DOUBLE, 'inf', '-inf', 1e21, -2.5, NULL, 3e-7]",
    "['😀', '～', 'b', 'B', '', '10', '9', NULL]",
    "['2026-10-25 00:30:00Z'::TIMESTAMPTZ, '2026-10-25 01:10:00Z', '0090-01-01 00:00:00Z', '9999-01-01 00:00:00.000002Z', '9999-01-01 00:00:00.000001Z']",
  ];
  for (const list of lists) {
    const script = `SET timezone = 'Europe/Berlin'; SELECT unnest(${list}) AS v`;
    await studio.run(script);
    await studio.click("Table");
    for (const direction of ["ASC", "DESC"]) {
      await page.getByRole("columnheader").getByRole("button").click();
      expect(await downloaded(studio, "JSON")).toBe(
        await (await lake.post(`${script} ORDER BY v ${direction}`)).text(),
      );
    }
    const ordered = (await studio.cells().allTextContents()).filter((text) => text !== "NULL");
    await studio.click("Columns");
    await expect(page.getByRole("article").locator("dd")).toContainText([ordered.at(-1) || "(empty)", ordered[0]]);
  }
});

test("a million rows can be paged through and sorted", async ({ studio, page }) => {
  await newSheet(studio);
  await studio.run("SELECT id, 'row ' || id AS name FROM range(1000000)");
  await expect(studio.result).toContainText("1,000,000 rows in");
  await studio.click("Next page");
  await expect(studio.result).toContainText("100,001 to 200,000");
  await expect(studio.cells().getByText("row 100000", { exact: true })).toBeInViewport();
  await page.getByLabel("Go to row").fill("654,322");
  await page.keyboard.press("Enter");
  await expect(studio.cells().getByText("row 654321")).toBeInViewport();
  await page.getByRole("grid").press("Control+End");
  await expect(studio.cells().getByText("row 999999")).toBeInViewport();
  await page.keyboard.press("s");
  await page.keyboard.press("s");
  await expect(studio.cells().last()).toHaveText("row 0");
  await studio.look("million");
});

test("a result that is cut or breaks off never passes for the whole", async ({ studio }) => {
  await newSheet(studio);
  await studio.run("SELECT id, CASE WHEN id = 299999 THEN error('too late') END FROM range(300000)");
  await expect(studio.result.getByRole("alert")).toContainText(/too late/i);
  await expect(studio.cells()).toHaveCount(0);
  await studio.run("FROM range(2000001)");
  await expect(studio.result).toContainText("The first 2,000,000 rows");
  await expect(studio.result.getByRole("columnheader").getByRole("button")).toBeDisabled();
  expect((await downloaded(studio, "All rows as CSV")).endsWith("\n1999999\n2000000\n")).toBe(true);
});

test("completion knows aliases, and errors are marked where they are", async ({ studio, page, lake }) => {
  await lake.sql(SHOP);
  await newSheet(studio);
  const offered = page.locator(".cm-completionLabel");
  const typeAt = async (text, typed) => {
    await studio.write(text.replace("|", ""));
    for (const _ of text.split("|")[1]) {
      await page.keyboard.press("ArrowLeft");
    }
    await page.keyboard.type(typed);
  };
  await typeAt("SELECT | FROM orders o JOIN salaries AS s ON true", "s.");
  await expect(offered).toHaveText(["name", "salary"]);
  await typeAt("WITH c AS (SELECT id AS k FROM orders) SELECT | FROM c x", "x.");
  await expect(offered).toHaveText(["k"]);
  await typeAt("FROM salaries s WHERE EXISTS (FROM (SELECT 1 AS one) q WHERE |)", "q.");
  await expect(offered).toHaveText(["one"]);
  await typeAt("SELECT * FROM |", "sal");
  await expect(offered).toHaveText(["salaries"]);
  await typeAt("SELECT | FROM orders", "amo");
  await expect(offered.first()).toHaveText("amount");
  await studio.look("completion");
  await page.keyboard.press("Tab");
  await expect(page.locator(".cm-content")).toHaveText("SELECT amount FROM orders");
  await studio.write("SELECT 1; -- one\nSELECT '😀',\n  '😀', amuont FROM orders");
  await expect(page.locator(".cm-lintRange-error")).toHaveText(["amuont"]);
  await studio.run("CREATE TABLE t (k INT);\nSELECT k, nope FROM t;\nDROP TABLE t");
  await expect(page.locator(".cm-lintRange-error")).toHaveText(["nope"]);
  await expect(studio.result).toContainText("1 statement not run");
  await studio.look("error");
});

test("it runs the selection or the statement at the cursor, and cancels", async ({ studio, page }) => {
  await newSheet(studio);
  await studio.write("SELECT 'a;'; -- first\n\n-- second\nSELECT 2 + 3;\n");
  for (const [keys, expected] of [
    [[], "5"],
    [["Control+Home", "End"], "a;"],
    [["ArrowDown", "ArrowDown"], "5"],
    [["ArrowDown", "End", "ArrowLeft", "ArrowLeft", "ArrowLeft", "ArrowLeft", "Shift+Home"], "2"],
  ]) {
    for (const key of [...keys, "Control+Enter"]) {
      await page.keyboard.press(key);
    }
    await expect(studio.cells()).toHaveText([expected]);
  }
  await studio.write(ENDLESS);
  await studio.click("Run");
  await studio.click("Cancel");
  await expect(studio.result).toContainText(/cancelled/i);
  await studio.run("BEGIN; CREATE TABLE t AS SELECT 1");
  await expect(page.getByText("transaction open")).toBeVisible();
  await studio.run("ROLLBACK");
  await expect(page.getByText("transaction open")).toBeHidden();
});

test("worksheets save themselves without secrets, two tabs lose nothing, and the history is searchable", async ({
  studio,
  page,
  context,
}) => {
  await newSheet(studio);
  await studio.fill({ Title: "Mine" });
  await studio.run("CREATE SCHEMA s; USE s; CREATE USER u PASSWORD 'hunter2'; SELECT 'needle'");
  await expect(page.getByText("Saved without its secrets")).toBeVisible();
  await page.reload();
  await expect(page.locator(".cm-content")).toHaveText(
    "CREATE SCHEMA s; USE s; CREATE USER u PASSWORD <secret>; SELECT 'needle'",
  );
  const other = await context.newPage();
  await other.goto(page.url());
  await other.locator(".cm-content").fill("-- from the other tab");
  await expect(other.getByText("Saved", { exact: true })).toBeVisible();
  await other.close();
  await studio.run("SELECT current_schema()");
  await expect(studio.cells()).toHaveText(["s"]);
  await studio.follow("Mine (from another tab)");
  await expect(page.locator(".cm-content")).toHaveText("-- from the other tab");
  await studio.click("Delete Mine (from another tab)");
  await studio.click("Delete", studio.dialog);
  await studio.follow("History");
  await expect(page.locator("tbody tr")).toHaveText([/current_schema/, /needle/, /CREATE SCHEMA/]);
  await studio.look("history");
  await studio.fill({ "Search the history": "NEEDLE" });
  await expect(page.locator("tbody tr")).toHaveText([/SELECT 'needle'/]);
  await studio.act("Open", { Schema: "default.s" });
  await expect(page.getByLabel("Schema of unqualified names")).toHaveValue("`default`.`s`");
});

test("a cursor in a comment runs no change", async ({ studio, page, lake }) => {
  await lake.sql("CREATE TABLE t AS SELECT 7 AS k");
  await newSheet(studio);
  const cases = [
    ["DELETE FROM t;\n\n-- SELECT count(*) FROM t", [], "Nothing was run"],
    ["SELECT 42; /* a /* b */ c */\nDELETE FROM t", ["Control+Home", "End"], "42"],
    ["-- SELECT * FROM t;\n\n\nDELETE FROM t", ["Control+Home"], "Nothing was run"],
    ["SELECT 43; DELETE FROM t;\n\n\n\nSELECT 44", ["ArrowUp"], "44"],
    ["SELECT 1;\n/* not\nyet */ DELETE FROM t", ["Home"], "Nothing was run"],
    ["/* DELETE FROM t */; INSERT INTO t VALUES (8);\n", [], "1 row inserted"],
  ];
  for (const [text, keys, expected] of cases) {
    await studio.write(text);
    for (const key of [...keys, "Control+Enter"]) {
      await page.keyboard.press(key);
    }
    await expect(studio.result).toContainText(expected);
    await expect(studio.result).toHaveAttribute("aria-busy", "false");
  }
  expect(await lake.sql("FROM t ORDER BY 1")).toEqual([[7], [8]]);
});

test("a chart copes with numbers of any size", async ({ studio, page }) => {
  await newSheet(studio);
  await page.evaluate(() => {
    const { fillText } = CanvasRenderingContext2D.prototype;
    window.labels = [];
    CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
      window.labels.push(text);
      fillText.call(this, text, ...rest);
    };
  });
  const cases = [
    ["1900000000000000000 + id * 300, id", /^190000000000000/],
    ["id, 1900000000000000000 + id * 300", /^1,900,000,00/],
    ["id, (id + 1) * 0.00001", /^0\.00002$/],
    ["DATE '2026-01-01' + id::INT * 9, -id", /^2026-01-\d\d$/],
  ];
  for (const [columns, label] of cases) {
    await studio.run(`SELECT ${columns} FROM range(4)`);
    await studio.click("Chart");
    await expect.poll(() => page.evaluate(() => window.labels)).toContainEqual(expect.stringMatching(label));
  }
  await studio.run("SELECT id, id * 1e300 FROM range(4)");
  await expect(studio.result).toContainText("too large or too small");
});

test("a worksheet remembers the workspace that it has chosen", async ({ studio, page }) => {
  await newSheet(studio);
  await studio.run("CREATE WORKSPACE w; USE WORKSPACE w; CREATE ROLE r");
  await expect(page.getByText("Saved", { exact: true })).toBeVisible();
  await page.reload();
  await studio.run("SELECT workspace FROM (SHOW ROLES) WHERE name = 'r'");
  await expect(studio.cells()).toHaveText(["w"]);
  await expect(page.locator(".toolbar .badge")).toHaveText("workspace w");
});
