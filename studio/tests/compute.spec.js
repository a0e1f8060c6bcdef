import { ENDLESS, expect, test } from "./fixture.js";

test("clusters are set up, jobs are watched and cancelled, and the bill has their use", async ({
  studio,
  page,
  lake,
}) => {
  await studio.open("compute");
  await studio.act("New cluster", { Name: "reports", Type: "SYNC" });
  await studio.act("Drop");
  await studio.act("New cluster", { Name: "reports", Type: "ANALYTICS" });
  await studio.act("Settings", { "Jobs at once on each": "1", "Suspend after idle seconds": "" });
  expect(
    await lake.sql("SELECT max_concurrency, auto_suspend_in_second FROM (SHOW VCLUSTERS) WHERE name = 'reports'"),
  ).toEqual([[1, null]]);
  const answers = [1, 2].map(() => lake.post(`USE VCLUSTER reports; ${ENDLESS}`));
  await studio.look("clusters");
  await studio.follow("Jobs");
  const job = (status) => studio.row("Running and queued jobs", "range").filter({ hasText: status });
  await expect(job("queued")).toHaveCount(1);
  await studio.look("jobs");
  await studio.act("Cancel", {}, job("queued"));
  await studio.act("Cancel", {}, job("running"));
  expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([409, 409]);
  await expect(studio.row("Ended jobs", "cancelled")).toHaveCount(2);
  await studio.follow("Usage");
  await expect(studio.row("Usage", "reports").first()).toBeVisible();
  await studio.follow("Bill");
  await studio.act("Set prices", { "A CRU for an hour": "3600", "A gigabyte for a month": "0.02", Currency: "EUR" });
  await expect(studio.row("Bill", "reports").filter({ hasText: "default" })).toContainText(/[1-9][\d.]* EUR/);
  await studio.look("bill");
  await expect(page.getByRole("alert")).toHaveCount(0);
});
