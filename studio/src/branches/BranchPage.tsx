// The page on which a person reviews a branch, and merges or drops it.

import { GitMerge, SquareTerminal } from "lucide-react";
import { type ReactNode, useState } from "react";
import * as quote from "../api/quoting";
import type { Result } from "../api/results";
import { act, type Entry, query } from "../api/sql";
import { count } from "../data/format";
import { go, href, Link } from "../state/router";
import { reloadAll, useLoad } from "../state/useLoad";
import { Action, Drop } from "../ui/Action";
import { Dialog } from "../ui/Dialog";
import { QueryGrid } from "../ui/grid/QueryGrid";
import { Figures, Page, Section } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { Ago, Badge, Table } from "../ui/Table";
import { tellFailure } from "../ui/toasts";
import { openNewSheet } from "../worksheets/sheets";
import { type Branch, describeScope, loadBranch } from "./list";

const MAX_CHANGED_ROWS = 1000;
const COUNTS = { rows_inserted: "Inserted", rows_updated: "Updated", rows_deleted: "Deleted" } as const;

type Count = keyof typeof COUNTS;
type Change = Entry<"catalog" | "schema" | "name" | "kind" | "change" | "details" | "conflicts" | Count>;

/** The branch is read first, so its `last_version` is never newer than the changes that are shown. */
async function loadReview(name: string, signal: AbortSignal): Promise<{ branch: Branch; changes: Change[] }> {
  const branch = await loadBranch(name, signal);
  return { branch, changes: await query<keyof Change>(`FROM branch_diff(${quote.text(name)})`, signal) };
}

function pathOf({ catalog, schema, name }: Change): quote.Path {
  return [catalog, schema, name].filter(Boolean);
}

function Merge({ branch, hasConflicts }: { branch: Branch; hasConflicts: boolean }): ReactNode {
  const mergeIfUnchanged = async (sql: string): Promise<Result> => {
    if ((await loadBranch(branch.name)).last_version !== branch.last_version) {
      const error = new Error("The branch has changed since this page showed it. Nothing was merged. Review it again.");
      tellFailure(error);
      reloadAll();
      throw error;
    }
    return act(sql);
  };
  const options = [
    ["FAIL", "Merge nothing"],
    ["KEEP MAIN", "Keep what main has"],
    ["KEEP BRANCH", "Keep what the branch has"],
  ] as const;
  return (
    <Action
      label="Merge"
      icon={GitMerge}
      look="primary"
      title={`Merge ${branch.name} into main?`}
      description="Main gets all these changes in one commit, and the branch then starts again from main."
      fields={hasConflicts ? [{ name: "onConflict", label: "Where there is a conflict", options }] : []}
      sql={({ onConflict }) =>
        quote.clauses(`MERGE BRANCH ${quote.name(branch.name)}`, onConflict && `ON CONFLICT ${onConflict}`)
      }
      run={mergeIfUnchanged}
    />
  );
}

function Changes({ branch, changes }: { branch: string; changes: readonly Change[] }): ReactNode {
  const [open, setOpen] = useState<quote.Path>();
  const counts = Object.keys(COUNTS) as Count[];
  return (
    <Section title="Changes">
      <Table
        label="Changes"
        items={changes}
        empty={<Empty title="Nothing has changed on this branch since its start" />}
        columns={[
          { label: "Name", cell: (change) => <strong>{pathOf(change).join(".")}</strong> },
          { label: "Kind", cell: ({ kind }) => kind.toLowerCase() },
          { label: "Change", cell: ({ change }) => <Badge state={change} /> },
          ...counts.map((name) => ({
            label: COUNTS[name],
            kind: "number" as const,
            cell: (change: Change) => count(change[name]),
          })),
          { label: "Details", kind: "long", cell: ({ details }) => details },
          { label: "Conflicts", kind: "long", cell: ({ conflicts }) => conflicts },
          {
            label: "Actions",
            kind: "buttons",
            cell: (change) =>
              counts.some((name) => Number(change[name]) > 0) && (
                <button type="button" onClick={() => setOpen(pathOf(change))}>
                  Rows
                </button>
              ),
          },
        ]}
      />
      {open && (
        <Dialog title={`Changed rows of ${open.join(".")}`} shape="wide" onClose={() => setOpen(undefined)}>
          <QueryGrid
            label="Changed rows"
            sql={`FROM branch_diff(${quote.text(branch)}, ${quote.text(quote.path(open))}) LIMIT ${MAX_CHANGED_ROWS}`}
            limit={MAX_CHANGED_ROWS}
            empty="No row has changed"
          />
        </Dialog>
      )}
    </Section>
  );
}

export function BranchPage({ name }: { name: string }): ReactNode {
  const load = useLoad(name, (signal) => loadReview(name, signal));
  const review = load.value;
  const actions = review && (
    <>
      <button type="button" onClick={() => openNewSheet({ title: name, branch: review.branch.name })}>
        <SquareTerminal aria-hidden />
        Work on it
      </button>
      <Drop
        kind="branch"
        name={name}
        quoted={quote.name(name)}
        consequence="Its changes that were not merged are lost. This cannot be undone."
        onDone={() => go(href(["branches"]))}
      />
      {/* Newer changes close the dialog, so that they are seen before they are merged. */}
      <Merge
        key={review.branch.last_version}
        branch={review.branch}
        hasConflicts={review.changes.some(({ conflicts }) => conflicts)}
      />
    </>
  );
  return (
    <Page title={name} above={<Link to={href(["branches"])}>Branches</Link>} actions={actions}>
      <Loaded load={load}>
        {({ branch, changes }) => (
          <>
            <Figures
              figures={{
                Of: describeScope(branch),
                Creator: branch.owner,
                Started: <Ago time={branch.started} />,
                "From version": branch.base_version,
              }}
            />
            <Changes branch={name} changes={changes} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
