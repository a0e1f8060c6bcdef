import { type ReactNode, useState } from "react";
import type { Asset } from "../api/assets";
import * as quote from "../api/quoting";
import { Code } from "../ui/Code";
import { assetOptions } from "../ui/choices";
import { Dialog } from "../ui/Dialog";
import { Input } from "../ui/Fields";
import { openNewSheet } from "./sheets";

/** The server keeps only the start of a long statement, and nothing of one with a secret. */
function isWhole(statement: string): boolean {
  return !statement.endsWith("… (the rest was not kept)") && statement !== "(a statement with a secret)";
}

/** Opens a statement of the history. That does not record its schema, so the user chooses one. */
export function Reopen({ statement, assets }: { statement: string; assets: readonly Asset[] | undefined }): ReactNode {
  const [isAsking, setAsking] = useState(false);
  const [schema, setSchema] = useState("");
  const options = assetOptions(assets, "schema");
  const open = (): void =>
    void openNewSheet({ title: "From the history", text: statement, place: quote.parsePaths(schema)[0] });
  return (
    <>
      <button
        type="button"
        disabled={!assets || !isWhole(statement)}
        onClick={options.length > 1 ? () => setAsking(true) : open}
      >
        Open
      </button>
      {isAsking && (
        <Dialog title="Open it in which schema?" onClose={() => setAsking(false)}>
          <p>
            The history does not say where the statement ran, and its names may mean other tables in another schema.
          </p>
          <Code text={statement} />
          <Input
            field={{ name: "schema", label: "Schema", options: [["", "choose one"], ...options] }}
            value={schema}
            onChange={setSchema}
          />
          <div className="actions">
            <button type="button" className="primary" disabled={!schema} onClick={open}>
              Open
            </button>
          </div>
        </Dialog>
      )}
    </>
  );
}
