import { expect, test } from "./fixture.js";

test("tasks are written, scheduled, run, repeated and backfilled", async ({ studio, page, lake }) => {
  await lake.sql("CREATE TABLE runs (at TIMESTAMPTZ); CREATE TABLE gate AS SELECT 0 AS divisor");
  await studio.open("tasks");
  await studio.click("New task");
  await studio.write("INSERT INTO runs SELECT scheduled_time() FROM gate WHERE 1 / divisor > 0", "What it runs");
  await studio.fill({ Schedule: "61 * * * *" });
  await expect(page.getByRole("alert")).toContainText("cron");
  await studio.fill({ Schedule: "30 2 29 2 *" });
  await expect(page.getByRole("list", { name: "Next times" }).locator("code").first()).toHaveText(
    /-02-29 02:30:00\+01:00/,
  );
  await studio.fill({ Schedule: "30 2 1 1 *" });
  await studio.look("task-editor");
  await studio.act("Create", { Name: "load" });
  for (const [name, language, body] of [
    ["python", "PYTHON", "print('from', 'Python $$')"],
    ["shell", "SHELL", "echo '<b>from' a shell"],
  ]) {
    await studio.visit("tasks/new");
    await studio.click(language);
    await studio.write(body, "What it runs");
    await studio.fill({ load: true });
    await studio.act("Create", { Name: name });
  }
  await page.locator(".node").getByText("load").click();
  await studio.submit("Run now");
  await expect(studio.dialog.getByRole("alert")).toContainText("division by zero");
  await page.keyboard.press("Escape");
  await expect(page.locator(".node .badge")).toHaveText(["failed", "upstream failed", "upstream failed"]);
  await studio.look("task");
  await lake.sql("UPDATE gate SET divisor = 1");
  await studio.act("Rerun");
  await expect(page.locator(".node .badge")).toHaveText(["succeeded", "succeeded", "succeeded"]);
  await lake.sql("DELETE FROM runs");
  await studio.act("Backfill", { From: "2024-01-01T02:30", To: "2025-01-01T02:30" });
  expect(await lake.sql("FROM runs ORDER BY 1")).toEqual([
    ["2024-01-01 01:30:00+00:00"],
    ["2025-01-01 01:30:00+00:00"],
  ]);
  await studio.visit("tasks/runs");
  for (const [name, log] of [
    ["python", "from Python $$"],
    ["shell", "<b>from a shell"],
  ]) {
    await studio.click("Log", studio.row("Runs", name).first());
    await expect(studio.dialog).toContainText(log);
    await page.keyboard.press("Escape");
  }
  await studio.look("runs");
  await studio.follow("Tasks");
  await studio.look("tasks");
});

test("editing a task changes only what was edited", async ({ studio, lake }) => {
  await lake.sql(`CREATE SCHEMA here; CREATE SCHEMA there; CREATE VCLUSTER small; USE there; SET timezone = 'Asia/Tokyo';
    CREATE TABLE t AS SELECT 1 AS k; CREATE TASK here."first one" AS SELECT 1;
    CREATE TASK here.x AFTER here."first one" WHEN (SELECT max(k) FROM t) > 0 RETRIES = 2 TIMEOUT = '90 seconds' VCLUSTER = small
      COMMENT 'it''s' AS 'SELECT ''$$'' FROM t'; ALTER TASK here.x RESUME`);
  const before = Object.fromEntries(await lake.sql("DESC TASK here.x"));
  await studio.open("tasks/task/default/here/x?tab=edit");
  await studio.fill({ Retries: "3" });
  await studio.follow("Runs");
  await studio.follow("Edit");
  await studio.act("Save");
  expect(Object.fromEntries(await lake.sql("DESC TASK here.x"))).toEqual({ ...before, retries: "3" });
  await lake.sql("ALTER TASK here.x SET PROPERTIES ('note' = ''); ALTER TASK here.x SUSPEND");
  const suspended = Object.fromEntries(await lake.sql("DESC TASK here.x"));
  await studio.open("tasks/task/default/here/x?tab=edit");
  await studio.act("Save");
  expect(Object.fromEntries(await lake.sql("DESC TASK here.x"))).toEqual(suspended);
  expect((await (await lake.post('EXECUTE TASK here."first one"')).json()).message).toContain("1 skipped");
});
