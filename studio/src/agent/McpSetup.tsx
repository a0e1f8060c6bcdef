import { type ReactNode, useState } from "react";
import { NewToken } from "../access/Tokens";
import { inWorkspace } from "../api/http";
import { Code } from "../ui/Code";
import { Input } from "../ui/Fields";
import { Section } from "../ui/Page";

function settings(server: object): string {
  return JSON.stringify({ mcpServers: { lakebed: server } }, null, 2);
}

export function McpSetup(): ReactNode {
  const [writes, setWrites] = useState("");
  const parameters = new URLSearchParams({ ...inWorkspace(), ...(writes && { allow_writes: "true" }) }).toString();
  return (
    <>
      <p>
        Any agent that speaks the Model Context Protocol can search this lake, describe its tables, follow lineage and
        run queries. Put one of these into its settings.
      </p>
      <Input
        field={{ name: "writes", label: "Let it change rows, and create and drop tables", kind: "checkbox" }}
        value={writes}
        onChange={setWrites}
      />
      <Section title="Through this server" actions={<NewToken />}>
        <p>The agent has the rights of the token’s user, so give it a user with only those that it needs.</p>
        <Code
          label="Settings for HTTP"
          text={settings({
            type: "http",
            url: `${location.origin}/mcp${parameters && `?${parameters}`}`,
            headers: { Authorization: "Bearer TOKEN" },
          })}
        />
      </Section>
      <Section title="On the machine that has the lake">
        <Code
          label="Settings for a command"
          text={settings({
            command: "lakebed",
            args: ["mcp", "/path/to/the/lake", ...(writes ? ["--allow-writes"] : [])],
          })}
        />
      </Section>
    </>
  );
}
