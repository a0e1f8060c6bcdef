import { expect, SHOP, test } from "./fixture.js";

test("an administrator manages users, roles, workspaces, tokens and grants, and sees who can read a table", async ({
  studio,
  page,
  lake,
}) => {
  await lake.sql(SHOP);
  await studio.open("access");
  await studio.act("New user", { Name: "bob", Password: "it's", "Role in this workspace": "workspace_analyst" });
  await expect(studio.row("Users", "bob")).toContainText("workspace_analyst");
  await studio.look("users");
  await studio.follow("Roles");
  await studio.act("New role", { Name: "payroll" });
  await studio.act("Give", { Named: "ann" }, studio.row("Roles", "payroll"));
  await expect(studio.row("Roles", "payroll")).toContainText("ann");
  await studio.follow("Grants");
  await studio.act("New grant", { Which: "salaries", "To a": "ROLE", Named: "payroll" });
  await studio.follow("Who can read");
  await studio.fill({ "Table or view": "salaries" });
  await expect(studio.row("Readers", "ann")).toContainText("payrollSELECT on table default.default.salaries");
  await expect(studio.row("Readers", "bob")).toContainText("workspace_analyst");
  await studio.look("readers");
  await studio.act("Revoke", {}, studio.row("Grants", "payroll"));
  await expect(studio.row("Readers", "ann")).toHaveCount(0);
  await studio.follow("Tokens");
  await studio.submit("New token", { Name: "job", "For the user": "ann" });
  const token = await studio.dialog.getByRole("figure", { name: "Token" }).locator("pre").textContent();
  const status = async () =>
    (
      await fetch(`${lake.url}/api/v1/sql`, {
        method: "POST",
        body: "FROM orders",
        headers: { Authorization: `Bearer ${token}` },
      })
    ).status;
  expect(await status()).toBe(200);
  await page.keyboard.press("Escape");
  await studio.act("Drop");
  expect(await status()).toBe(401);
  await studio.follow("Workspaces");
  await studio.act("New workspace", { Name: "sales" });
  await studio.act("Add a member", { User: "ann" });
  await expect(studio.row("Workspaces", "sales")).toContainText("ann");
  await studio.act("Drop");
  await studio.follow("Roles");
  await studio.act("Drop");
});

test("every kind of grant can be revoked", async ({ studio, page, lake }) => {
  await lake.sql(`${SHOP}; CREATE VIEW "a.b" AS FROM orders; CREATE VOLUME v; CREATE FUNCTION f(a) RETURN a; CREATE VCLUSTER c; CREATE SHARE s;
    CREATE WORKSPACE w; ALTER WORKSPACE w ADD USER ann; CREATE ROLE r IN WORKSPACE w; GRANT ROLE r TO ann IN WORKSPACE w;
    GRANT ROLE instance_admin TO ann; GRANT SELECT ON VIEW "a.b" TO ann WITH GRANT OPTION; GRANT READ ON VOLUME v TO ann;
    GRANT USE ON FUNCTION f TO ann; GRANT USE ON VCLUSTER c TO ann; GRANT SELECT ON ALL TABLES IN CATALOG w TO ROLE r IN WORKSPACE w;
    GRANT RUN SCRIPTS ON WORKSPACE w TO ann IN WORKSPACE w; GRANT SELECT ON TABLE orders TO SHARE s`);
  await studio.open("access/grants");
  const revocable = page.getByRole("row").filter({ has: page.getByRole("button", { name: "Revoke" }) });
  for (let left = 10; left > 0; left--) {
    await expect(revocable).toHaveCount(left);
    await studio.act("Revoke", {}, revocable.first());
  }
  await expect(revocable).toHaveCount(0);
});

test("a user with few rights logs in, sees only their own, and is told what they lack", async ({
  studio,
  page,
  lake,
}) => {
  await lake.sql(`${SHOP}; CREATE TASK secret_task AS FROM salaries; CREATE VIEW secret_view AS FROM orders; CREATE WORKSPACE w;
    ALTER WORKSPACE w ADD USER ann; GRANT ROLE workspace_dev TO USER ann IN WORKSPACE w`);
  await studio.visit("");
  await studio.fill({ User: "ann", Password: "wrong" });
  await studio.click("Log in");
  await expect(page.getByRole("alert")).toBeVisible();
  await studio.look("login");
  await studio.logIn("catalog/default/default/orders?tab=sample");
  await expect(studio.cells("Sample")).toHaveCount(9);
  expect(
    await page.evaluate(() => JSON.stringify([{ ...localStorage }, { ...sessionStorage }, document.cookie])),
  ).not.toContain("cret");
  await studio.submit("Drop");
  await expect(studio.dialog.getByRole("alert")).toContainText("lacks DROP");
  const pages =
    `worksheets worksheets/history catalog catalog?search=a catalog/default/default loading loading/connections loading/syncs
    loading/pipes loading/new-sync tasks tasks/runs tasks/new quality quality/rules quality/alerts compute compute/jobs compute/usage access
    access/roles access/workspaces access/tokens access/grants access/readers agent agent/mcp`.split(/\s+/);
  for (const path of [
    ...pages,
    ...["lineage", "history", "files", "storage"].map((tab) => `catalog/default/default/orders?tab=${tab}`),
  ]) {
    await studio.visit(path);
    await expect(page.getByRole("heading", { level: 1 })).toBeVisible();
    await expect(page.locator(".loading")).toHaveCount(0);
    await expect(page.getByRole("alert"), path).toHaveCount(0);
    await expect(page.getByRole("main"), path).not.toContainText(/salar|secret_/);
  }
  for (const [path, refusal] of [
    ["compute/bill", "account_admin"],
    ["catalog/default/default/salaries", "permission denied"],
    ["tasks/task/default/default/secret_task", "permission denied"],
  ]) {
    await studio.visit(path);
    await expect(page.getByRole("alert")).toContainText(refusal);
  }
  await studio.visit("worksheets");
  await Promise.all([page.waitForEvent("load"), studio.fill({ Workspace: "w" })]);
  await studio.click("New worksheet");
  await studio.run("CREATE TABLE mine AS SELECT 1; SELECT current_catalog()");
  await expect(studio.cells()).toHaveText(["w"]);

  // A login that ends loses nothing that was typed.
  await expect(page.getByText("Saved", { exact: true })).toBeVisible();
  const [[token]] = await lake.sql("SHOW TOKENS");
  await lake.sql(`DROP TOKEN ${token} FOR USER ann`);
  await studio.write("SELECT 'kept'");
  await studio.fill({ Password: "sécret" });
  await studio.click("Log in");
  await expect(page.locator(".cm-content")).toHaveText("SELECT 'kept'");
  await expect(page.getByText("Saved", { exact: true })).toBeVisible();
  await studio.click("Log out");
  await expect(page.getByRole("button", { name: "Log in", exact: true })).toBeVisible();
  expect(await lake.sql("SHOW TOKENS")).toEqual([]);
});
