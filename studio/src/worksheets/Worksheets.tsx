import { FileCode2, History as HistoryIcon, Plus } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import type { Path } from "../api/quoting";
import { go, href, Link } from "../state/router";
import { useStore } from "../state/store";
import { useLoad } from "../state/useLoad";
import { AssetTree } from "../ui/AssetTree";
import { IconButton } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { History } from "./History";
import { loadSheets, openNewSheet, type Sheet, sheets } from "./sheets";
import { Welcome } from "./Welcome";
import { Worksheet } from "./Worksheet";

let lastOpened: Sheet | undefined;

function SheetLink({ sheet, isCurrent }: { sheet: Sheet; isCurrent: boolean }): ReactNode {
  const { title, saving } = useStore(sheet.state);
  return (
    <Link className="item" to={href(["worksheets", sheet.id])} aria-current={isCurrent ? "page" : undefined}>
      <FileCode2 aria-hidden />
      <span>{title || "Untitled"}</span>
      {saving instanceof Error && <span className="badge bad">not saved</span>}
    </Link>
  );
}

export function Worksheets({ path: [id] }: { path: Path }): ReactNode {
  const load = useLoad("worksheets", loadSheets);
  const all = useStore(sheets);
  const current = all.find((sheet) => sheet.id === id);
  const usual = all.find((sheet) => sheet === lastOpened) ?? all[0];
  useEffect(() => {
    lastOpened = current ?? lastOpened;
    if (id === undefined && usual) {
      go(href(["worksheets", usual.id]), "replace");
    }
  }, [id, current, usual]);
  return (
    <div className="with-sidebar">
      <div className="sidebar">
        <div className="row heading">
          <strong>Worksheets</strong>
          <div className="actions">
            <IconButton icon={Plus} label="New worksheet" onClick={() => openNewSheet()} />
          </div>
        </div>
        <nav className="sheets" aria-label="Worksheets">
          <Link
            className="item"
            to={href(["worksheets", "history"])}
            aria-current={id === "history" ? "page" : undefined}
          >
            <HistoryIcon aria-hidden />
            <span>History</span>
          </Link>
          {all.map((sheet) => (
            <SheetLink key={sheet.id} sheet={sheet} isCurrent={sheet === current} />
          ))}
        </nav>
        <div className="row heading">
          <strong>Data</strong>
        </div>
        <AssetTree showsColumns />
      </div>
      {current ? (
        <Worksheet key={current.id} sheet={current} />
      ) : id === "history" ? (
        <History />
      ) : (
        <div className="page-body">
          <Loaded load={load}>
            {() =>
              id === undefined ? (
                !usual && <Welcome />
              ) : (
                <Empty title="There is no such worksheet">It was deleted, or is somebody else’s.</Empty>
              )
            }
          </Loaded>
        </div>
      )}
    </div>
  );
}
