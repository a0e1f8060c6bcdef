import type { ReactNode } from "react";
import type { Rows } from "../../api/rows";
import { count, counted } from "../../data/format";
import { MAX_DISTINCT, type Profile, profile } from "../../data/profile";
import { useLoad } from "../../state/useLoad";
import { Loaded } from "../../ui/States";

const MAX_SHOWN_CHARACTERS = 60;

function shown(value: string): string {
  return value.length > MAX_SHOWN_CHARACTERS ? `${value.slice(0, MAX_SHOWN_CHARACTERS)}…` : value || "(empty)";
}

function Histogram({ bins }: { bins: readonly number[] }): ReactNode {
  const most = Math.max(...bins);
  return (
    <div className="histogram" role="img" aria-label={`Rows in ${bins.length} equal ranges: ${bins.join(", ")}`}>
      {bins.map((rows, bin) => (
        <div
          // biome-ignore lint/suspicious/noArrayIndexKey: A bin is its position.
          key={bin}
          title={counted(rows, "row")}
          className={rows === 0 ? "none" : undefined}
          style={{ height: `${(100 * rows) / most}%` }}
        />
      ))}
    </div>
  );
}

function TopValues({ top, total }: { top: Profile["top"]; total: number }): ReactNode {
  return (
    <ol className="top-values">
      {top.map(([value, rows]) => (
        <li key={value} style={{ backgroundSize: `${(100 * rows) / total}% 100%` }}>
          <span title={shown(value)}>{shown(value)}</span>
          <span>{count(rows)}</span>
        </li>
      ))}
    </ol>
  );
}

function Card({ profile, total }: { profile: Profile; total: number }): ReactNode {
  const { column, nulls, distinct, least, greatest, bins, top } = profile;
  return (
    <article className="card" aria-label={column.name}>
      <div className="row">
        <strong>{column.name}</strong>
        <small className="actions">{shown(column.type)}</small>
      </div>
      {bins.length > 0 ? <Histogram bins={bins} /> : <TopValues top={top} total={total} />}
      <dl>
        <dt>distinct</dt>
        <dd>{distinct === undefined ? `more than ${count(MAX_DISTINCT)}` : count(distinct)}</dd>
        <dt>NULL</dt>
        <dd>{count(nulls)}</dd>
        {least !== undefined && greatest !== undefined && (
          <>
            <dt>least</dt>
            <dd>{shown(least)}</dd>
            <dt>greatest</dt>
            <dd>{shown(greatest)}</dd>
          </>
        )}
      </dl>
    </article>
  );
}

export function Distributions({ rows }: { rows: Rows }): ReactNode {
  const load = useLoad("profile", (signal) => profile(rows, signal));
  return (
    <Loaded load={load}>
      {(profiles) => (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: It scrolls, which must work by keyboard.
        <section className="distributions" aria-label="Distributions" tabIndex={0}>
          {profiles.map((own, index) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: Two columns may have one name.
            <Card key={index} profile={own} total={rows.count} />
          ))}
        </section>
      )}
    </Loaded>
  );
}
