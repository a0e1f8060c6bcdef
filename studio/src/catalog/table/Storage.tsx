// How a table is stored: its partitions, its files, and their sizes.

import type { ReactNode } from "react";
import { type Facts, lastName } from "../../api/assets";
import * as quote from "../../api/quoting";
import { query } from "../../api/sql";
import { count, size } from "../../data/format";
import { useLoad } from "../../state/useLoad";
import { Action, Command } from "../../ui/Action";
import { Figures, Section } from "../../ui/Page";
import { Empty, Notice } from "../../ui/States";
import { LoadedTable } from "../../ui/Table";

function metadataTable(path: quote.Path, suffix: string): string {
  return quote.path([...path.slice(0, -1), `${lastName(path)}$${suffix}`]);
}

export function Partitions({ path, facts }: { path: quote.Path; facts: Facts }): ReactNode {
  const sql = `FROM ${metadataTable(path, "partitions")} WHERE partition_value <> '' ORDER BY partition_value`;
  const load = useLoad(sql, (signal) =>
    query<"partition_value" | "record_count" | "file_count" | "total_size_in_bytes" | "last_snapshot_id">(sql, signal),
  );
  const fields = facts.get("partitioned by");
  return (
    <>
      {fields && (
        <p>
          It is partitioned by <code>{fields}</code>.
        </p>
      )}
      <LoadedTable
        label="Partitions"
        load={load}
        empty={<Empty title={fields ? "It has no partition with rows" : "This table is not partitioned"} />}
        columns={[
          { label: "Partition", kind: "long", cell: (own) => own.partition_value },
          { label: "Rows", kind: "number", cell: (own) => count(own.record_count) },
          { label: "Files", kind: "number", cell: (own) => count(own.file_count) },
          { label: "Size", kind: "number", cell: (own) => size(own.total_size_in_bytes) },
          { label: "Last version", kind: "number", cell: (own) => own.last_snapshot_id },
        ]}
      />
    </>
  );
}

export function Files({ path }: { path: quote.Path }): ReactNode {
  const sql = `FROM ${metadataTable(path, "files")} ORDER BY snapshot_id DESC, partition_value, file_path`;
  const load = useLoad(sql, (signal) =>
    query<"file_path" | "partition_value" | "record_count" | "deleted_count" | "file_size_in_bytes" | "snapshot_id">(
      sql,
      signal,
    ),
  );
  return (
    <LoadedTable
      label="Files"
      load={load}
      empty={<Empty title="This table has no files" />}
      columns={[
        {
          label: "File",
          kind: "long",
          cell: (file) =>
            file.file_path ? (
              <code>{file.file_path}</code>
            ) : (
              <span className="muted">a small write, kept in the log</span>
            ),
        },
        { label: "Partition", cell: (file) => file.partition_value },
        { label: "Rows written", kind: "number", cell: (file) => count(file.record_count) },
        { label: "Since deleted", kind: "number", cell: (file) => count(file.deleted_count) },
        { label: "Size", kind: "number", cell: (file) => size(file.file_size_in_bytes) },
        { label: "Version", kind: "number", cell: (file) => file.snapshot_id },
      ]}
    />
  );
}

export function Storage({ path, facts }: { path: quote.Path; facts: Facts }): ReactNode {
  const fact = (name: string): string => facts.get(name) ?? "";
  if (!facts.has("bytes")) {
    return <Notice>It takes SELECT or READ METADATA on this table to see its sizes.</Notice>;
  }
  return (
    <>
      <Figures
        figures={{
          "Current data": size(fact("bytes")),
          "Earlier versions": size(fact("time_travel_bytes")),
          "Key index": size(fact("index_bytes")),
          Files: count(fact("files")),
          "Deleted rows in them": count(fact("deleted_rows")),
        }}
      />
      <Section title="Maintenance">
        <p>The server does both by itself, whenever they pay.</p>
        <div className="row">
          <Command label="Compact the files" sql={`OPTIMIZE ${quote.path(path)}`} />
          <Action
            label="Vacuum"
            look="danger"
            title={`Vacuum ${lastName(path)}?`}
            description="This deletes the files that only versions past the table’s retention need. Those versions cannot be read afterwards."
            sql={() => `VACUUM ${quote.path(path)}`}
          />
        </div>
      </Section>
    </>
  );
}
