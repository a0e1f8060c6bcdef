import { createServer } from "node:http";
import { expect, SHOP, test as withLake } from "./fixture.js";

function calls(...wanted) {
  const tool_calls = wanted.map(([name, input], index) => ({
    id: `call_${index}`,
    type: "function",
    function: { name, arguments: JSON.stringify(input) },
  }));
  return { role: "assistant", content: null, tool_calls };
}

/** An endpoint that gives the replies of its script in turn, and keeps the requests. */
const test = withLake.extend({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads the names of the needed fixtures from the pattern.
  model: async ({}, use) => {
    const model = { script: [], requests: [] };
    const server = createServer(async (request, response) => {
      const body = JSON.parse(Buffer.concat(await request.toArray()));
      model.requests.push({ path: request.url, key: request.headers.authorization, ...body });
      const message = model.script.shift();
      response.statusCode = message ? 200 : 429;
      response.end(
        JSON.stringify(message ? { choices: [{ message }] } : { error: { message: "sk-dummy is over its quota" } }),
      );
    });
    await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
    model.url = `http://127.0.0.1:${server.address().port}/v1`;
    await use(model);
    server.close();
  },
});

async function ask(page, question) {
  await page.getByLabel("Your question").fill(question);
  await page.keyboard.press("Enter");
}

test("the agent shows its queries, and changes nothing unless the statement is approved", async ({
  studio,
  page,
  lake,
  model,
}) => {
  await lake.sql(SHOP);
  await studio.open("agent");
  await expect(page.getByText("nothing leaves this machine")).toBeVisible();
  await studio.look("agent-setup");
  await studio.act("Connect a model", {
    Name: "assistant",
    "Base URL": model.url,
    Model: "small",
    "API key": "sk-dummy",
  });
  const answer = "It is 19.50. ![x](http://127.0.0.1:9/x) <img src=x>";
  model.script.push(calls(["describe", { name: "orders" }], ["query", { sql: "SELECT sum(amount) FROM orders" }]), {
    role: "assistant",
    content: answer,
  });
  await ask(page, "What is the total?");
  await expect(page.locator(".answer")).toHaveText(answer);
  await expect(studio.cells("Result of query")).toHaveText(["19.50"]);
  await expect(page.getByRole("note")).toHaveCount(0);
  expect(model.requests[0]).toMatchObject({ path: "/v1/chat/completions", key: "Bearer sk-dummy", model: "small" });
  expect(model.requests[1].messages.at(-1)).toMatchObject({
    role: "tool",
    tool_call_id: "call_1",
    content: expect.stringContaining('"19.50"'),
  });

  const deletion = (id) => ({ sql: `DELETE FROM orders WHERE id = ${id}` });
  model.script.push(
    calls(
      ["query", deletion(1)],
      ["../tools/execute?allow_writes=true&", deletion(1)],
      ["execute", deletion(2)],
      ["execute", deletion(3)],
    ),
    { role: "assistant", content: "Done." },
  );
  await ask(page, "Clean up.");
  await expect(page.locator(".asking")).toContainText("id = 2");
  await studio.look("agent");
  expect(await lake.sql("SELECT count(*) FROM orders")).toEqual([[3]]);
  await studio.click("Reject");
  await expect(page.locator(".asking")).toContainText("id = 3");
  await studio.click("Approve and run");
  await expect(page.getByText("Done.")).toBeVisible();
  expect(await lake.sql("SELECT id FROM orders ORDER BY 1")).toEqual([[1], [2]]);
  await ask(page, "More?");
  await expect(page.getByRole("alert").last()).toContainText("429 Too Many Requests: … is over its quota");
  await studio.follow("Your own agent, by MCP");
  await expect(page.getByRole("figure", { name: "Settings for HTTP" })).toContainText(`${lake.url}/mcp`);
  await studio.look("mcp");
});

test("the agent has only its user's rights, and needs USE on the connection", async ({ studio, page, lake, model }) => {
  await lake.sql(`${SHOP}; CREATE CONNECTION assistant TYPE openai base_url = '${model.url}' model = 'small'`);
  const headers = { Authorization: `Basic ${Buffer.from("ann:sécret").toString("base64")}` };
  const refused = await fetch(`${lake.url}/api/v1/agent/reply`, {
    method: "POST",
    headers,
    body: '{"connection": "assistant", "messages": []}',
  });
  expect([refused.status, model.requests]).toEqual([404, []]);
  await lake.sql("GRANT USE ON CONNECTION assistant TO ann");
  await studio.logIn("agent");
  model.script.push(calls(["query", { sql: "FROM salaries" }], ["execute", { sql: "DELETE FROM orders" }]), {
    role: "assistant",
    content: "I may not.",
  });
  await ask(page, "What do people earn?");
  await studio.click("Approve and run");
  await expect(page.getByText("I may not.")).toBeVisible();
  await expect(page.getByRole("alert")).toHaveText([/permission denied/, /lacks DELETE/]);
  await expect(page.getByRole("note")).toContainText("may be made up");
  expect(JSON.stringify(model.requests)).not.toContain("5000");
});
