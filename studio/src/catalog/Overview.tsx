import type { ReactNode } from "react";
import { type Asset, externalCatalogs, lastName, ofTypes, TYPES_WITH_ROWS } from "../api/assets";
import { count } from "../data/format";
import { AssetLink } from "../ui/AssetLink";
import { NewNamed } from "../ui/NewNamed";
import { Figures, Page, Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { Table } from "../ui/Table";
import { Shares } from "./Shares";

export function Overview({ assets }: { assets: readonly Asset[] }): ReactNode {
  const external = externalCatalogs(assets);
  const total = (...types: string[]): string => count(ofTypes(assets, ...types).length);
  return (
    <Page title="Catalog">
      <Figures
        figures={{
          Schemas: total("schema"),
          "Tables and views": total(...TYPES_WITH_ROWS),
          Volumes: total("volume"),
          Models: total("model"),
        }}
      />
      <Section title="Catalogs" actions={<NewNamed kind="catalog" />}>
        <Table
          label="Catalogs"
          items={ofTypes(assets, "catalog")}
          empty={<Empty title="There are no catalogs" />}
          columns={[
            { label: "Name", cell: (catalog) => <AssetLink {...catalog} /> },
            {
              label: "Where",
              cell: ({ path }) => (external.includes(lastName(path)) ? "in another system" : "in this lake"),
            },
            { label: "Owner", cell: ({ owner }) => owner },
            { label: "Comment", kind: "long", cell: ({ comment }) => comment },
          ]}
        />
      </Section>
      <Shares />
    </Page>
  );
}
