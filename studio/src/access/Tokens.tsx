import { KeyRound, Plus } from "lucide-react";
import type { ReactNode } from "react";
import { currentUser } from "../api/login";
import * as quote from "../api/quoting";
import type { Result } from "../api/results";
import { query } from "../api/sql";
import { secondsSince } from "../data/format";
import { useLoad } from "../state/useLoad";
import { Action, Drop } from "../ui/Action";
import { Code } from "../ui/Code";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { Badge, LoadedTable, Time } from "../ui/Table";
import { useUsers } from "./lists";

function showToken(result: Result): ReactNode {
  return (
    <>
      <p>Copy it now. The lake keeps only its hash, so it cannot be shown again.</p>
      <Code label="Token" text={(result.kind === "rows" && result.rows.row(0)[0]) || ""} />
    </>
  );
}

export function NewToken(): ReactNode {
  const { value: users = [] } = useUsers();
  return (
    <Action
      label="New token"
      icon={Plus}
      look="primary"
      title="New token"
      verb="Create"
      description="A token has all the rights of its user."
      fields={[
        { name: "name", label: "Name" },
        {
          name: "user",
          label: "For the user",
          options: users.map(({ name }) => name),
          initial: currentUser.get(),
          hint: users.length === 0 ? "Create a user first, under Access." : undefined,
        },
        {
          name: "lifetime",
          label: "Expires in",
          isOptional: true,
          options: ["30 days", "1 day", "90 days", "365 days", ["", "never"]],
          initial: "30 days",
        },
      ]}
      sql={({ name, user, lifetime }) =>
        `CREATE TOKEN ${quote.name(name.trim())} FOR USER ${quote.name(user)}${lifetime && ` EXPIRES IN ${quote.text(lifetime)}`}`
      }
      showResult={showToken}
    />
  );
}

export function Tokens(): ReactNode {
  return (
    <Section title="Tokens" actions={<NewToken />}>
      <LoadedTable
        label="Tokens"
        load={useLoad("tokens", (signal) =>
          query<"name" | "user_name" | "expires_at" | "comment">("SHOW TOKENS", signal),
        )}
        keyOf={(token) => quote.path([token.user_name, token.name])}
        empty={
          <Empty icon={KeyRound} title="There are no tokens">
            A program logs in with a token in the place of a password.
          </Empty>
        }
        columns={[
          { label: "Name", cell: ({ name }) => <strong>{name}</strong> },
          { label: "User", cell: (token) => token.user_name },
          {
            label: "Expires",
            cell: ({ expires_at }) =>
              !expires_at ? (
                "never"
              ) : secondsSince(expires_at) > 0 ? (
                <Badge state="EXPIRED" />
              ) : (
                <Time time={expires_at} />
              ),
          },
          { label: "Comment", kind: "long", cell: (token) => token.comment },
          {
            label: "Actions",
            kind: "buttons",
            cell: ({ name, user_name }) => (
              <Drop
                kind="token"
                name={name}
                quoted={`${quote.name(name)} FOR USER ${quote.name(user_name)}`}
                consequence="Whatever logs in with it is refused from then on."
              />
            ),
          },
        ]}
      />
    </Section>
  );
}
