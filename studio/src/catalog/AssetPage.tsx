import { Fragment, type ReactNode } from "react";
import { type Asset, lastName } from "../api/assets";
import * as quote from "../api/quoting";
import { go, href, Link } from "../state/router";
import { Drop } from "../ui/Action";
import { Page, type Tab } from "../ui/Page";

const UNDROPPED_TYPES = ["table", "dynamic table"];

interface AssetPageProps {
  asset: Asset;
  /** Whether it is the lake's own, and so can be dropped here. */
  isOwn?: boolean;
  actions?: ReactNode;
  tabs?: readonly Tab[];
  children: ReactNode;
}

/** What the pages of all assets have: the way back, the name, the comment, and the button that drops it. */
export function AssetPage({
  asset: { path, type, comment },
  isOwn = true,
  actions,
  tabs,
  children,
}: AssetPageProps): ReactNode {
  const parent = path.slice(0, -1);
  const consequence = UNDROPPED_TYPES.includes(type)
    ? "UNDROP brings it back for as long as its history is retained, but not its grants."
    : "This cannot be undone.";
  return (
    <Page
      title={lastName(path)}
      tabs={tabs}
      above={
        <>
          <Link to={href(["catalog"])}>Catalog</Link>
          {parent.map((part, index) => (
            <Fragment key={quote.path(path.slice(0, index + 1))}>
              /<Link to={href(["catalog", ...path.slice(0, index + 1)])}>{part}</Link>
            </Fragment>
          ))}
        </>
      }
      beside={<span className="badge plain">{isOwn ? type : `external ${type}`}</span>}
      actions={
        <>
          {actions}
          {isOwn && (
            <Drop
              kind={type}
              name={path.join(".")}
              quoted={quote.path(path)}
              consequence={consequence}
              onDone={() => go(href(["catalog", ...parent]))}
            />
          )}
        </>
      }
    >
      {comment && <p>{comment}</p>}
      {children}
    </Page>
  );
}
