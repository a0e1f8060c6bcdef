import { Download, Folder, Upload } from "lucide-react";
import { type ReactNode, useRef } from "react";
import type { Asset } from "../api/assets";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { readFile, removeFile, writeFile } from "../api/volumes";
import { counted, size } from "../data/format";
import { reloadAll, useLoad } from "../state/useLoad";
import { useWork } from "../state/useWork";
import { DeleteButton } from "../ui/DeleteButton";
import { IconButton } from "../ui/Page";
import { Empty, Failure } from "../ui/States";
import { LoadedTable, Time } from "../ui/Table";
import { tell, tellFailure } from "../ui/toasts";
import { download } from "../ui/transfer";
import { AssetPage } from "./AssetPage";

export function Volume({ asset }: { asset: Asset }): ReactNode {
  const volume = quote.path(asset.path);
  const load = useLoad(volume, (signal) =>
    query<"file" | "size" | "last_modified_time">(`FROM VOLUME ${volume} ORDER BY file`, signal),
  );
  const picker = useRef<HTMLInputElement>(null);
  const { isBusy, error, start } = useWork();
  // A file of the same name is not replaced.
  const upload = async (files: readonly File[]): Promise<void> => {
    for (const file of files) {
      await writeFile(volume, file.name, file, false).finally(reloadAll);
    }
    tell(`${counted(files.length, "file")} uploaded`);
  };
  const actions = (
    <>
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          const files = [...(target.files ?? [])];
          target.value = "";
          start(() => upload(files));
        }}
      />
      <button type="button" disabled={isBusy} onClick={() => picker.current?.click()}>
        {isBusy ? <span className="spinner" /> : <Upload aria-hidden />}Upload
      </button>
    </>
  );
  return (
    <AssetPage asset={asset} actions={actions}>
      {error && <Failure error={error} />}
      <LoadedTable
        label="Files"
        load={load}
        keyOf={({ file }) => file}
        empty={<Empty icon={Folder} title="This volume has no files" />}
        columns={[
          { label: "File", kind: "long", cell: ({ file }) => file },
          { label: "Size", kind: "number", cell: (own) => size(own.size) },
          { label: "Changed", cell: (own) => <Time time={own.last_modified_time} /> },
          {
            label: "Actions",
            kind: "buttons",
            cell: ({ file }) => (
              <>
                <IconButton
                  icon={Download}
                  label={`Download ${file}`}
                  onClick={() =>
                    readFile(volume, file).then((blob) => download(file.split("/").at(-1) ?? file, blob), tellFailure)
                  }
                />
                <DeleteButton
                  name={file}
                  consequence="This cannot be undone."
                  onConfirm={() => removeFile(volume, file).then(reloadAll)}
                />
              </>
            ),
          },
        ]}
      />
    </AssetPage>
  );
}
