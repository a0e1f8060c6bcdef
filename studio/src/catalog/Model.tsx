import { Brain } from "lucide-react";
import type { ReactNode } from "react";
import type { Asset } from "../api/assets";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { size } from "../data/format";
import { useLoad } from "../state/useLoad";
import { Action } from "../ui/Action";
import { assetOptions } from "../ui/choices";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { LoadedTable, Time } from "../ui/Table";
import { AssetPage } from "./AssetPage";
import { Lineage } from "./Lineage";

type Key = "version" | "aliases" | "created_at" | "created_by" | "bytes" | "metrics" | "trained_on";

export function Model({ assets, asset }: { assets: readonly Asset[]; asset: Asset }): ReactNode {
  const model = quote.path(asset.path);
  const load = useLoad(model, (signal) => query<Key>(`SHOW VERSIONS IN MODEL ${model}`, signal));
  const add = (
    <Action
      label="Add a version"
      title="Add a version"
      description="The version is a copy of the files that the volume has now."
      fields={[
        { name: "volume", label: "Volume", options: assetOptions(assets, "volume") },
        { name: "folder", label: "Folder", isOptional: true },
      ]}
      sql={({ volume, folder }) =>
        quote.clauses(
          `ALTER MODEL ${model} ADD VERSION FROM VOLUME ${volume}`,
          folder && `SUBDIRECTORY ${quote.text(folder)}`,
        )
      }
    />
  );
  return (
    <AssetPage asset={asset} actions={add}>
      <LoadedTable
        label="Versions"
        load={load}
        keyOf={({ version }) => version}
        empty={<Empty icon={Brain} title="This model has no version yet" />}
        columns={[
          { label: "Version", kind: "number", cell: (own) => own.version },
          { label: "Aliases", cell: (own) => own.aliases },
          { label: "Created", cell: (own) => <Time time={own.created_at} /> },
          { label: "By", cell: (own) => own.created_by },
          { label: "Size", kind: "number", cell: (own) => size(own.bytes) },
          { label: "Metrics", kind: "long", cell: (own) => own.metrics },
          { label: "Trained on", kind: "long", cell: (own) => own.trained_on },
          {
            label: "Actions",
            kind: "buttons",
            cell: ({ version }) => (
              <Action
                label="Set alias"
                title={`An alias for version ${version}`}
                fields={[{ name: "alias", label: "Alias", placeholder: "champion" }]}
                sql={({ alias }) =>
                  `ALTER MODEL ${model} SET ALIAS ${quote.name(alias.trim())} = ${quote.number(version)}`
                }
              />
            ),
          },
        ]}
      />
      <Section title="Lineage">
        <Lineage assets={assets} asset={asset} columns={[]} />
      </Section>
    </AssetPage>
  );
}
