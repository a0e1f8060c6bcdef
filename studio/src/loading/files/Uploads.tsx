import { FileUp } from "lucide-react";
import { type DragEvent, type ReactNode, useEffect, useState } from "react";
import { listFiles, newId, OWN_VOLUME, removeFile, writeFile } from "../../api/volumes";
import { size } from "../../data/format";
import { go, href, Link } from "../../state/router";
import { reloadAll, useLoad } from "../../state/useLoad";
import { useWork } from "../../state/useWork";
import { DeleteButton } from "../../ui/DeleteButton";
import { Section } from "../../ui/Page";
import { Failure } from "../../ui/States";
import { Table } from "../../ui/Table";
import { UPLOAD_FOLDER } from "./reading";

function pageOf(file: string): string {
  return href(["loading", "files", ...file.slice(UPLOAD_FOLDER.length).split("/")]);
}

/** One file leads on to its page. Several wait in the list. */
async function upload(files: readonly File[]): Promise<void> {
  for (const file of files) {
    const path = `${UPLOAD_FOLDER}${newId()}/${file.name}`;
    await writeFile(OWN_VOLUME, path, file, false).finally(reloadAll);
    if (files.length === 1) {
      go(pageOf(path));
    }
  }
}

export function Uploads(): ReactNode {
  const { value: waiting = [], error: listingError } = useLoad("uploads", () => listFiles(OWN_VOLUME, UPLOAD_FOLDER));
  const { isBusy, error, start } = useWork();
  const [isOver, setOver] = useState(false);
  // A file that is dropped beside the mark must not take the page's place.
  useEffect(() => {
    const controller = new AbortController();
    for (const kind of ["dragover", "drop"]) {
      addEventListener(kind, (event) => event.preventDefault(), { signal: controller.signal });
    }
    return () => controller.abort();
  }, []);
  const drop = ({ dataTransfer }: DragEvent): void => {
    setOver(false);
    start(() => upload([...dataTransfer.files]));
  };
  return (
    <>
      <label
        className={isOver ? "drop over" : "drop"}
        onDragOver={() => setOver(true)}
        onDragLeave={() => setOver(false)}
        onDrop={drop}
      >
        {isBusy ? <span className="spinner" /> : <FileUp aria-hidden />}
        <strong>{isBusy ? "Uploading…" : "Drop a file here, or choose one"}</strong>
        <span>CSV, JSON, Parquet, Excel or Avro. You see how it is read before anything is loaded.</span>
        <input
          type="file"
          className="unseen"
          multiple
          onChange={({ target }) => {
            const files = [...(target.files ?? [])];
            target.value = "";
            start(() => upload(files));
          }}
        />
      </label>
      {(error ?? listingError) && <Failure error={error ?? listingError ?? ""} />}
      {waiting.length > 0 && (
        <Section title="Uploaded, and not loaded yet">
          <Table
            label="Uploads"
            items={waiting}
            keyOf={({ path }) => path}
            empty={null}
            columns={[
              { label: "File", cell: ({ path }) => <Link to={pageOf(path)}>{path.split("/").at(-1)}</Link> },
              { label: "Size", kind: "number", cell: (file) => size(file.size) },
              {
                label: "Actions",
                kind: "buttons",
                cell: ({ path }) => (
                  <DeleteButton
                    name={path.split("/").at(-1) ?? path}
                    consequence="Only the uploaded copy is deleted."
                    onConfirm={() => removeFile(OWN_VOLUME, path).then(reloadAll)}
                  />
                ),
              },
            ]}
          />
        </Section>
      )}
    </>
  );
}
